"""The analyses of hidden states, on networks and planted states whose answers are known."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from analysis import literal
from networks import tiny_config, tiny_network
from torch import nn
from torch.testing import assert_close

from seqlens.analysis.dynamics.activations import Activations, CrossAttention, collect_activations
from seqlens.analysis.dynamics.autonomy import measure_autonomy
from seqlens.analysis.dynamics.readouts import compare_readouts, distinctive_partners, implied_dictionary
from seqlens.analysis.dynamics.shifts import find_shifts
from seqlens.analysis.dynamics.states import FlatStates, FlatTokens
from seqlens.analysis.dynamics.tree import measure_tree
from seqlens.core.constants import END, START
from seqlens.core.examples import Example
from seqlens.core.trace import Readouts
from seqlens.data.tokens import Tokenizers
from seqlens.inference.predictor import NeuralPredictor
from seqlens.inference.readouts import find_readouts

LABELS = {START: "start", END: "end", 4: "a", 5: "b", 6: "c"}
RAGGED = [Example(word, word[::-1] + "a") for word in ("abcab", "c", "bba", "cabbaca", "ac", "bcb", "aacb")]


def predictor(preset, settings=None):
    config = tiny_config(preset, settings or {})
    search = config.search.model_copy(update={"max_ratio": 1, "max_extra": 2})
    tokenizers = Tokenizers.fit(config.tokens, RAGGED, RAGGED, joint=False)
    return NeuralPredictor(tiny_network(preset, settings), tokenizers, search)


def tokens_of(rows):
    ids = torch.tensor([word for row in rows for word in row])
    return FlatTokens(ids, torch.tensor([n for row in rows for n in range(len(row))]), ids > END, LABELS)


def states_of(rows, vector):
    """`vector` gives the state at one position of a row."""
    vectors = [torch.as_tensor(vector(row, n), dtype=torch.float32) for row in rows for n in range(len(row))]
    return FlatStates(tokens_of(rows), torch.stack(vectors))


def attention_of(queries, keys, contexts, attended):
    return CrossAttention(0, 1, True, queries, keys, keys, contexts, attended, torch.zeros(len(attended)), torch.eye(3))


def test_a_model_s_components_equal_a_loop_over_equations_7_to_10():
    activations = collect_activations(predictor("aed").trace(RAGGED))
    for states in (activations.encoder, activations.decoder):
        lengths = states.tokens.lengths.tolist()
        sequences = list(zip(states.tokens.ids.split(lengths), states.vectors.split(lengths), strict=True))
        wanted = [parts for each in sequences for parts in literal.split(literal.fit(sequences), *each)]
        np.testing.assert_allclose(states.components(torch.arange(sum(lengths))), wanted, atol=1e-5)


def test_on_a_linear_cell_the_decomposition_is_exact():
    """Equation 12, where every word stands equally often at every position."""
    model = predictor("ao")
    network, cell = model.network, nn.Linear(8, 12, bias=False)
    network.encoder.cell = cell
    examples = [Example("".join(word), "a") for word in product("abc", repeat=3)]
    activations = collect_activations(model.trace(examples))
    temporal, of_input, delta = activations.encoder.components(torch.arange(27 * 4)).unbind(1)
    ordinary, inputs = activations.encoder.tokens.ordinary, network.source_inputs
    words = cell(inputs.vectors(activations.encoder.tokens.ids[None, ordinary])[0])
    positions = cell(inputs.positions.mark_inputs(torch.zeros(1, 3, 8), 0)[0]).repeat(27, 1)
    assert delta.abs().max() < 1e-5
    assert_close(of_input[ordinary], words - words.mean(0))
    assert_close(temporal[ordinary], positions + words.mean(0))

    # Without input it gives F(0, p), which misses the temporal component by the mean word alone.
    missed = words.mean(0).norm() / temporal[:3].norm(dim=1)
    assert measure_autonomy(model, examples, activations).encoder.by_step[:3] == pytest.approx(
        missed.tolist(), rel=1e-4
    )


def test_the_null_states_follow_equation_18():
    model, examples = predictor("ved"), [Example(word, word) for word in ("abc", "cca", "bab")]
    network, activations = model.network, collect_activations(model.trace(examples))
    found, state = measure_autonomy(model, examples, activations), network.encoder.starts[None]
    for cell, states, drift in [
        (network.encoder.forwards[0], activations.encoder, found.encoder),
        (network.decoder.cells[0], activations.decoder, found.decoder),
    ]:
        null = torch.cat([state := cell.step(torch.zeros(1, 8), state)[0] for _ in range(4)]).detach()
        each = states.vectors.view(3, 4, -1)
        for distance, vectors in ((drift.distance, each.mean(0)), (drift.state_distance, each)):
            assert distance == pytest.approx(float(((vectors - null).norm(dim=-1) / vectors.norm(dim=-1)).mean()), 1e-4)


@pytest.mark.parametrize("projections", [False, True])
@pytest.mark.parametrize("preset", ["ved", "aed", "ao"])
def test_the_readouts_rebuild_the_logits(preset, projections):
    model = predictor(preset, {"attention.projections": projections})
    readouts, activations = find_readouts(model, RAGGED[0]), collect_activations(model.trace(RAGGED[3:4]))
    assert readouts.exact and readouts.labels == ["⟨end⟩", "a", "b", "c"]
    assert (readouts.of_state is None, readouts.of_context is None) == (preset == "ao", preset == "ved")
    logits = 0 if preset == "ao" else activations.decoder.vectors @ readouts.of_state.T
    logits += 0 if preset == "ved" else activations.attention.contexts @ readouts.of_context.T
    rebuilt = logits.log_softmax(1)[torch.arange(9), activations.outputs.ids - END]
    assert rebuilt.tolist() == pytest.approx(model.token_log_probs(RAGGED[3:4])[0], abs=1e-4)


@pytest.mark.parametrize(("preset", "settings"), [("lstm", {"decoder.input_feeding": True}), ("transformer", {})])
def test_other_networks_have_slopes_for_readouts(preset, settings):
    model = predictor(preset, settings)
    readouts = find_readouts(model, RAGGED[0])
    assert not readouts.exact and readouts.of_state is None
    assert readouts.of_context.shape == (4, collect_activations(model.trace(RAGGED)).attention.values.width)
    assert readouts.of_context.abs().min() > 0


def test_a_planted_dictionary_is_found_whatever_is_added_to_all_readouts():
    rows = [[*words, END] for words in product((4, 5, 6), repeat=2)]
    values = states_of(rows, lambda row, n: torch.eye(7)[row[n]] + 50 * n)
    vectors = torch.eye(7)[[6, 4, 5]] + 9 * torch.arange(7)
    readouts = Readouts(torch.arange(3), ["C", "A", "B"], torch.ones(3).bool(), vectors, None, exact=True)
    found = implied_dictionary(values, readouts)
    assert [(each.word, each.translation, each.nearest) for each in found] == [(w, w.upper(), w.upper()) for w in "abc"]
    assert max(each.degrees for each in found) < 1


def test_the_most_distinctive_partner_is_not_the_commonest():
    pairs = [("the cat .", "le chat ."), ("the dog .", "le chien ."), ("the cat", "le minet"), ("a cat", "un chat")]
    assert distinctive_partners([*pairs, *[("the end", "le bout")] * 3], 3) == {
        "the": "le",
        "cat": "chat",
        "end": "bout",
    }


def test_margins_and_angles_of_two_readouts():
    rows = [[4, 5, END]]
    contexts, states = states_of(rows, lambda row, n: [3, 1, 0]), states_of(rows, lambda row, n: [0, 0, 1])
    attention = attention_of(contexts, contexts, contexts.vectors, torch.zeros(3).long())
    of_state = torch.tensor([[9.0, 9, 9], [0, 0, 1], [0, 0, 1.5]])
    readouts = Readouts(None, [], torch.tensor([False, True, True]), torch.eye(3)[[2, 0, 1]], of_state, exact=True)
    found = compare_readouts(Activations(contexts, states, tokens_of(rows), attention), readouts)
    assert list(found.model_dump().values()) == pytest.approx([90, 90, 0, 2, 0.5], abs=0.05)


@pytest.mark.parametrize("mirrors", [True, False])
def test_a_tree_and_its_mirror_are_told_from_distinct_paths(mirrors):
    rows = [[*words, END] for words in product((4, 5), repeat=8)]
    encoder = states_of(rows, lambda row, n: [100 * n, *row[: n + 1], *[0] * (8 - n)])
    decoder = states_of(rows, lambda row, n: [*[0] * n, *row[n:]] if mirrors else row)
    found = measure_tree(Activations(encoder, decoder, tokens_of(rows), None))
    assert found.own_step == 1 and len(found.prefixes) == 32
    assert found.prefixes[:2] == [list("aaaaa"), list("baaaa")]
    assert found.encoder_spread[1] == pytest.approx(math.sqrt(6 / 8), abs=0.01)
    assert found.decoder_spread[1] == pytest.approx(0 if mirrors else math.sqrt(5 / 8), abs=0.02)


def test_a_shift_is_credited_to_the_term_that_makes_it():
    """Position leads by 1, and the word b draws every query by 3."""
    rows = [[*words, END] for words in product((4, 5), repeat=2)] * 12
    keys = states_of(rows, lambda row, n: [*torch.eye(3)[n], 3 * (row[n] == 5) - (1.5 if n < 2 else 5)])
    queries = states_of(rows, lambda row, n: [*torch.eye(3)[n] * (9 if n == 2 else 1), 1])
    scores = queries.vectors.view(-1, 3, 4) @ keys.vectors.view(-1, 3, 4).mT
    attention = attention_of(queries, keys, keys.vectors, scores.argmax(2).flatten())
    found = {(each.way, each.word): each for each in find_shifts(attention, tokens_of(rows))}
    assert set(found) == {("to", "b"), ("past", "a")}
    assert found["to", "b"].per_occurrence == 0.5 and found["to", "b"].writing == "a"
    moved = {term: part for term, part in found["past", "a"].terms.items() if abs(part) > 1e-5}
    assert moved == pytest.approx({"temporal.input": 3, "temporal.temporal": -1})
