"""A network keeps nothing between calls, so threads can share it and no call's mode spoils a later one."""

from concurrent.futures import ThreadPoolExecutor

import torch
from networks import SOURCES, TARGETS, batch_of, every_variant, gradient_of, search_batch, tiny_network

from seqlens.core.constants import PAD, START, UNKNOWN
from seqlens.nn import dropout
from seqlens.nn.linear import fixed_weights

BATCH = batch_of(SOURCES, TARGETS)


def search(network):
    with fixed_weights():
        return search_batch(network, BATCH, torch.tensor([2, 1, 2, 2]), beam=2, banned=(PAD, UNKNOWN, START))


def gradient(network):
    return gradient_of(network(BATCH).terms["cross_entropy"], network).tolist()


@every_variant
def test_a_search_leaves_no_trace_on_later_or_simultaneous_calls(variant):
    """The first call is a search, so anything that it cached would have been made in inference mode."""
    network = tiny_network(*variant)
    calls = [search, gradient]
    alone = [call(network) for call in calls]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda call: call(network), calls * 2))
    assert together == alone * 2


def test_dropout_that_first_ran_in_inference_mode_can_be_trained():
    dropout._mask_pool.cache_clear()
    layer = dropout.Dropout(0.5)
    with torch.inference_mode():
        layer(torch.ones(8))
    inputs = torch.ones(8, requires_grad=True)
    outputs = layer(inputs)
    outputs.sum().backward()
    assert inputs.grad.equal(outputs)
