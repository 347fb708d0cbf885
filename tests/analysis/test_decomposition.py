import numpy as np
import pytest
import torch
from analysis import literal

from seqlens.analysis.decomposition.arrays import decompose
from seqlens.analysis.decomposition.components import ComponentSums
from seqlens.analysis.decomposition.occurrences import Occurrences
from seqlens.analysis.layers import TokenPositions
from seqlens.core.errors import SeqlensError


@pytest.fixture
def ragged():
    torch.manual_seed(0)
    mask = torch.arange(8) < torch.tensor([7, 1, 4, 7, 3, 5])[:, None]
    states = torch.randn(6, 8, 5).masked_fill(~mask[:, :, None], torch.nan)
    return states, torch.randint(6, (6, 8)).masked_fill(~mask, -100), mask


def test_components_sum_to_the_states_and_are_zero_on_the_padding(ragged):
    states, _, mask = ragged
    parts = decompose(*ragged)
    torch.testing.assert_close((parts.temporal + parts.input + parts.delta)[mask], states[mask])
    assert all((part[~mask] == 0).all() for part in (parts.temporal, parts.input, parts.delta))


def test_components_equal_a_loop_over_equations_7_to_10(ragged):
    states, tokens, mask = ragged
    sequences = [(tokens[row, real], states[row, real]) for row, real in enumerate(mask)]
    parts = decompose(*ragged)
    for row, sequence in enumerate(sequences):
        ours = torch.stack([parts.temporal, parts.input, parts.delta], dim=2)[row, mask[row]]
        np.testing.assert_allclose(ours, literal.split(literal.fit(sequences), *sequence), atol=1e-6)


def test_a_sum_of_position_and_token_vectors_leaves_no_delta():
    torch.manual_seed(0)
    tokens = (torch.arange(4)[:, None] + torch.arange(6)) % 4
    states = torch.randn(6, 3) + torch.randn(4, 3)[tokens]
    assert decompose(states, tokens).delta.abs().max() < 1e-6


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_arrays_give_arrays_of_the_same_type(ragged, dtype):
    states, tokens, mask = (tensor.numpy()[::-1] for tensor in ragged)
    parts = decompose(states.astype(dtype), tokens * 10**12, mask.astype(int))
    assert isinstance(parts.input, np.ndarray) and parts.input.dtype == dtype
    np.testing.assert_allclose(parts.input[::-1], decompose(*ragged).input, atol=3e-3)


def test_a_mask_of_nothing_gives_zeros():
    parts = decompose(torch.ones(2, 3, 4, requires_grad=True), [[1, 2, 3], [1, 2, 3]], torch.zeros(2, 3))
    assert not (parts.temporal.any() or parts.input.any() or parts.delta.any())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((3, 4)), np.zeros(3, int)), r"`states` .* not \[3, 4\]"),
        ((np.zeros((0, 3, 4)), np.zeros((0, 3), int)), "no size of 0"),
        ((np.zeros((2, 3, 4)), np.zeros((3, 2), int)), r"`tokens` .* \[2, 3\] .* not \[3, 2\]"),
        ((np.zeros((2, 3, 4)), np.zeros((2, 3))), "integer ids"),
        ((np.zeros((2, 3, 4)), [[1, 2, 3], [1]]), "Pad sequences"),
        ((np.zeros((1, 1, 4)), [["word"]]), "array of numbers"),
        ((np.zeros((2, 3, 4)), np.zeros((2, 3), int), np.ones(2)), r"`mask` .* not \[2\]"),
        ((np.zeros((1, 2, 4)), np.zeros((1, 2), int), [[0, -np.inf]]), "true or 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(SeqlensError, match=message):
        decompose(*arguments)


def test_only_tokens_that_occur_take_a_row():
    occurrences, places = Occurrences(), TokenPositions(torch.tensor([[250_000, 7, 7]]), torch.arange(3).view(1, 1, 3))
    sums = ComponentSums(occurrences, num_heads=1, width=4)
    sums.add(torch.ones(1, 1, 3, 4), occurrences.add(places, torch.ones(1, 3, dtype=torch.bool), torch.tensor([0])))
    assert sums.fit().table.shape == (3 + 3, 1, 4)
