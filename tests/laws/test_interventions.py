"""Every network runs under hooks in a beam search as it does when it is forced."""

import torch
from networks import SOURCES, batch_of, every_variant, search_batch, tiny_network
from torch.testing import assert_close

from seqlens.core.constants import END, PAD
from seqlens.core.hooks import HEAD_OUTPUTS, Hooks
from seqlens.inference.hooked import EditedNetwork


def by_token(point, tensor):
    """Scales a head's output by the token that it has just read, so that mixing up hypotheses would show."""
    seen = point.tokens_seen
    ids = seen.source if point.site == "encoder" else seen.decoder_inputs
    return tensor / (1 + ids[:, None, point.step : point.step + tensor.shape[2], None] % 3)


@every_variant
@torch.no_grad()
def test_a_search_under_hooks_scores_its_outputs_as_forcing_them_does(variant):
    network = EditedNetwork(tiny_network(*variant), Hooks(by_token, names=HEAD_OUTPUTS))
    found = search_batch(network, batch_of(SOURCES), torch.full((len(SOURCES),), 3), beam=3, banned=[PAD])
    outputs = [[*best.tokens, END] for best, *_ in found]
    forced = network.target_log_probs(batch_of(SOURCES, outputs)).sum(1)
    assert_close(forced, torch.tensor([best.log_prob for best, *_ in found]), atol=1e-4, rtol=1e-4)
