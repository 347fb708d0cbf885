"""How much of each target token's probability a model got by copying it from the source."""

from collections.abc import Sequence

import torch

from seqlens.core.examples import Example
from seqlens.inference.base import PredictorBase


@torch.inference_mode()
def copied_shares(model: PredictorBase, examples: Sequence[Example]) -> dict[int, list[float]]:
    """Return p(copy the token) / p(the token) for each target token and the end token, by the example's index.

    In an ensemble both are summed over the networks. A model that cannot copy gives no rows.
    """
    if not any(network.config.output.copies for network in model.networks):
        return {}
    shares = {}
    for rows, batch, lengths in model.forced_batches(examples):
        assert batch.target is not None
        copied = torch.zeros(batch.target.shape, device=batch.target.device)
        total = torch.zeros_like(copied)
        for network in model.networks:
            readout = network.read(batch)
            total += network.output.target_log_probs(readout, batch.target).exp()
            copy_probs = network.output.copy_probs(readout)
            if copy_probs is not None:
                holds_token = readout.source[:, None] == batch.target[:, :, None]
                copied += (copy_probs * holds_token).sum(2)
        ratios = (copied / total).nan_to_num(0).clamp(max=1)
        for row, values, length in zip(rows, ratios.tolist(), lengths, strict=True):
            shares[row] = values[:length]
    return shares
