"""A network that inherits the weights of one with a smaller vocabulary computes the same for the old tokens."""

import pytest
import torch
from networks import SOURCES, TARGETS, VOCABULARY, batch_of, every_variant, tiny_network
from torch.testing import assert_close

from seqlens.core.constants import PAD
from seqlens.models.network import Network
from seqlens.nn.vocabulary_growth import Growth

TOKENS = ["pad", "unknown", "start", "end", "ox", "hen", "feature"]
ADDED = ["zebu", "yak", "ñu"]


def grown_from(base, added):
    """Put tokens before the last id, which moves up as a feature's does."""
    size = VOCABULARY + len(added)
    growth = Growth(torch.tensor([*range(VOCABULARY - 1), size - 1]), size, twins={})
    network = Network(base.config, size, size).eval()
    network.source_inputs.fit_to_data([*TOKENS[:-1], *added, TOKENS[-1]])
    network.inherit(base, growth, growth)
    return network, growth.new_ids


def fitted(variant):
    base = tiny_network(*variant)
    base.source_inputs.fit_to_data(TOKENS)
    return base


@every_variant
@torch.no_grad()
def test_with_no_new_token_nothing_changes(variant):
    base = fitted(variant)
    network, _ = grown_from(base, [])
    batch = batch_of(SOURCES, TARGETS)
    assert_close(network.target_log_probs(batch), base.target_log_probs(batch), atol=0, rtol=0)


@every_variant
@torch.no_grad()
def test_old_tokens_are_read_and_weighed_as_before(variant):
    base = fitted(variant)
    if not base.config.inputs.can_grow:
        pytest.skip("these inputs take no new tokens")
    network, new_ids = grown_from(base, ADDED)
    sources, targets = ([new_ids[ids].tolist() for ids in side] for side in (SOURCES, TARGETS))
    old_batch = batch_of(SOURCES, TARGETS)
    before = base.read(old_batch)
    after = network.read(batch_of(sources, targets))
    assert_close(after.states, before.states, atol=1e-5, rtol=1e-5)

    is_real = old_batch.target != PAD
    log_probs = network.output.log_probs(after)[is_real]
    assert_close(log_probs.logsumexp(dim=1), torch.zeros(len(log_probs)), atol=1e-4, rtol=0)
    is_mixture = base.config.output.copies or base.config.output.kind == "marginal"
    if not is_mixture:  # whose parts lose different shares to the new tokens
        among_old = log_probs[:, new_ids].softmax(dim=1)
        assert_close(among_old, base.output.log_probs(before)[is_real].exp(), atol=1e-5, rtol=1e-4)
