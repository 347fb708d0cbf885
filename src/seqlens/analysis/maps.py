"""The cross-attention weights of single examples."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.sites import CROSS, layers
from seqlens.core.trace import Trace


@dataclass(frozen=True)
class AttentionMap:
    source: list[str]
    outputs: list[str]
    confidences: list[float]  # the probability of each output token
    weights: Float[Tensor, "head query key"]  # heads in the order of `analyse_heads`; may lack the last outputs


def attention_maps(traces: Iterable[Trace], max_cells: int) -> dict[int, AttentionMap]:
    """Maps by example index. One with more than `max_cells` weights keeps only its first output steps."""
    maps = {}
    for trace in traces:
        cross = sorted(layers(trace, CROSS), key=lambda layer: layer.place)
        if not cross:
            continue
        heads = sum(layer.weights.shape[1] for layer in cross)
        for row, index in enumerate(trace.indices):
            keys = trace.source.mask[row].nonzero()[:, 0]
            steps = trace.outputs.mask[row].nonzero()[:, 0]
            kept = steps[: max(1, max_cells // (heads * len(keys)))]
            weights = torch.cat([layer.weights[row][:, kept][:, :, keys] for layer in cross])
            confidences = trace.log_probs[row, steps].exp().tolist()
            maps[index] = AttentionMap(trace.source.labels[row], trace.outputs.labels[row], confidences, weights)
    return maps
