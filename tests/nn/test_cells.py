"""The cells and inputs of Aitken et al. 2021, against their equations."""

import pytest
import torch
from networks import SOURCES, TARGETS, batch_of, tiny_network
from torch.testing import assert_close

from seqlens.core.constants import START
from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import Hooks
from seqlens.nn.cells import CELLS
from seqlens.nn.cells.nonrecurrent import CutCell
from seqlens.nn.embedding import OneHotConfig
from seqlens.nn.positions import Positions, RotatedConfig, SinusoidalConfig
from seqlens.workflows.config import resolve

PLAIN = {"decoder": "plain", "decoder.encoding": "state", "encoder.bidirectional": False, "tie_embeddings": "none"}


def random_cell(config):
    torch.manual_seed(0)
    cell = CELLS.parse(config).build(5, 6)
    for weight in cell.parameters():
        weight.data.normal_(std=0.5)
    return cell


@pytest.mark.parametrize("config", [{"kind": "gru", "reset": "before"}, "ugrnn"])
def test_a_run_follows_equations_15_and_16_in_states_and_gradients(config):
    cell = random_cell(config)
    inputs, first = torch.randn(3, 4, 5, requires_grad=True), torch.randn(3, 6, requires_grad=True)
    h, states = first, []
    for x in inputs.unbind(1):
        gates = torch.sigmoid(h @ cell.gate_states.T + x @ cell.gate_inputs.T + cell.gate_bias)
        g, r = gates[:, :6], 1 if config == "ugrnn" else gates[:, 6:]
        c = torch.tanh((r * h) @ cell.candidate_states.T + x @ cell.candidate_inputs.T + cell.candidate_bias)
        states.append(h := g * h + (1 - g) * c)
    literal, fast = torch.stack(states, dim=1), cell(inputs, first)[0]
    assert_close(fast, literal)
    assert_close(cell.step(inputs[:, 0], first)[0], states[0])
    given, direction = [inputs, first, *cell.parameters()], torch.randn_like(fast)
    assert_close(torch.autograd.grad(fast, given, direction), torch.autograd.grad(literal, given, direction))


@pytest.mark.parametrize("kind", ["gru", "ugrnn", "lstm"])
def test_a_cut_cell_is_the_cell_from_a_zero_state(kind):
    cell = random_cell({"kind": kind, "reset": "before"} if kind == "gru" else kind)
    cut, inputs = CutCell(kind, 5, 6), torch.randn(3, 5)
    if kind == "lstm":
        w, _, w_bias, u_bias = cell.kernel.parameters()
        cut.weight.data, cut.bias.data = (x.unflatten(0, (4, 6))[[2, 0, 3]].flatten(0, 1) for x in (w, w_bias + u_bias))
    else:
        cut.weight.data = torch.cat([cell.candidate_inputs, cell.gate_inputs[:6]])
        cut.bias.data = torch.cat([cell.candidate_bias, cell.gate_bias[:6]])
    assert_close(cut(inputs), cell.step(inputs, cell.start(torch.zeros(3, 6)))[0])


def test_a_table_of_every_token_at_every_position_changes_nothing():
    network = tiny_network("lstm", {"encoder": "feedforward", "decoder": "feedforward", "tie_embeddings": "none"})
    batch, weights = batch_of(SOURCES * 3, TARGETS * 3), list(network.parameters())
    fast, plain = network.target_log_probs(batch), network.target_log_probs(batch, Hooks(lambda point, tensor: tensor))
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(fast.sum(), weights), torch.autograd.grad(plain.sum(), weights))


@pytest.mark.parametrize("cell", ["lstm", "ugrnn"])
def test_a_decoder_starts_in_the_whole_state_that_ends_each_source(cell):
    network = tiny_network("lstm", PLAIN | {"encoder.cell": cell, "decoder.cell": cell})
    (first,), _ = network.start(batch_of(SOURCES))[1].decoder
    for row, source in enumerate(SOURCES):
        encoder = network.encoder.forwards[0]
        last = encoder(network.source_inputs(torch.tensor([source])), encoder.start(torch.zeros(1, 12)))[1]
        assert_close(tuple(part[row, None] for part in first) if cell == "lstm" else first[row, None], last)


def test_a_state_cannot_be_handed_to_another_kind_of_cell():
    with pytest.raises(SeqlensError, match="same cell, layers and hidden"):
        tiny_network("lstm", PLAIN | {"decoder.cell": "gru"})
    assert "no attention" in resolve({"model": {"decoder": "plain"}}).model.describe()


def test_one_hot_inputs_are_padded_and_the_start_is_uniform():
    width = OneHotConfig().width_for(6, 4)
    vectors = OneHotConfig().build("target", 6, width, Positions(), 0)(torch.tensor([[START, 5]]))
    assert_close(vectors[0], torch.tensor([[1 / 6] * 6 + [0, 0], [0, 0, 0, 0, 0, 1, 0, 0]]))


def test_rotation_keeps_the_products_of_positions_and_is_the_same_on_both_sides():
    kinds = SinusoidalConfig, RotatedConfig, RotatedConfig
    plain, ours, theirs = (kind(timescale=50).build(10).mark_inputs(torch.zeros(1, 7, 10), 0)[0] for kind in kinds)
    assert_close(ours @ ours.T, plain @ plain.T)
    assert ours.equal(theirs) and not torch.allclose(ours, plain, atol=0.1)
