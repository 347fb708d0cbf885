"""One step of the edit transducer. `nn/outputs/edits.py` explains it. Masks are floats here, so they can multiply."""

import math
from typing import Any, NamedTuple

import torch

from seqlens.core.constants import END, START
from seqlens.exporters.onnx.decoders import Decoded
from seqlens.exporters.onnx.graph import INT, Graphs, Value
from seqlens.exporters.onnx.layers import Memory
from seqlens.exporters.onnx.outputs import Predicted, add_copies, clamped_log
from seqlens.exporters.onnx.weights import apply
from seqlens.nn.attention.monotonic_scan import LOG_ZERO
from seqlens.nn.outputs.edits import NEVER
from seqlens.nn.outputs.matches import SOURCE_GAPS, TARGET_GAPS

_PLACE = "place"


class _Places(NamedTuple):
    """Where the pointer can be: at each token of the text, and then at the end. All are [batch or rows, place]."""

    positions: Value
    tokens: Value
    is_text: Value
    is_end: Value


def edits(graphs: Graphs, output: Any, decoded: Decoded, known_tokens: Value, memory: Memory) -> Predicted:
    encoder = graphs.encoder
    graph = graphs.decoder
    width = output.config.width
    of_examples = _find_places(graphs, output, memory)
    kinds = [{"kind": INT}, {"kind": INT}, {}, {}]
    places = _Places(*(graphs.row_context(part, _PLACE, **kind) for part, kind in zip(of_examples, kinds, strict=True)))

    at_places = encoder.GatherND(memory.states, of_examples.positions.unsqueeze(2), batch_dims=1)
    keys, from_source = apply(output.from_memory, at_places).split(2, width, width)
    keys = graphs.context(keys.transpose(0, 2, 1) * width**-0.5, width, _PLACE)
    queries, from_step = _read_step(graphs, output, decoded.states).split(1, width, width)
    scores = graph.Flatten(queries.reshape(keys.size(0), -1, width) @ keys, axis=2)

    hidden = from_step.unsqueeze(1) + graphs.row_context(from_source, _PLACE, width)
    is_same = graph.Equal(places.tokens, graphs.tokens.unsqueeze(1)).float()
    if output.gaps is not None:
        hidden = hidden + _gaps(graphs, output.gaps.weight, is_same * places.is_text, of_examples.is_text)
    actions, token_probs = _choose(output, graph.Relu(hidden), places)
    stops = graph.Exp(_walk(graphs, output.size, scores, actions, token_probs, places, is_same, of_examples.is_text))
    stops = stops * (places.is_text + places.is_end)

    zeros = graph.full(0, graphs.tokens.size(0), graphs.context(graphs.source, "source", kind=INT).size(1))

    def spread(values: Value) -> Value:
        return graph.ScatterElements(zeros, places.positions, values, axis=1, reduction="add")

    inserts, substitutes, copies = (graph.Gather(actions, action, axis=2) for action in range(3))
    probs = ((stops * (inserts + substitutes)).unsqueeze(1) @ token_probs).reshape(0, -1)
    if not output.config.copy_action:
        return Predicted(clamped_log(probs), spread(stops))
    copy_probs = spread(stops * copies)
    return Predicted(add_copies(graphs, probs, copy_probs, output.size), spread(stops), copy_probs)


def _find_places(graphs: Graphs, output: Any, memory: Memory) -> _Places:
    graph = graphs.encoder
    source = graphs.source
    last = graph.Cast(memory.mask, to=INT).sum(1, keepdims=True) - 1
    features = output.feature_ids
    is_feature = graph.And(graph.GreaterOrEqual(source, features.start), graph.Less(source, features.stop))
    others = graph.CumSum(graph.Cast(graph.Or(is_feature, graph.Equal(source, START)), to=INT), 1)
    lengths = graph.Min(graph.Cast(graph.Equal(others, 0), to=INT).sum(1, keepdims=True), last)
    numbers = graph.arange(lengths.max(0) + 1)
    is_text = graph.Less(numbers, lengths)
    positions = graph.Where(is_text, numbers, last)
    tokens = graph.GatherElements(source, positions, axis=1)
    return _Places(positions, tokens, is_text.float(), graph.Equal(numbers, lengths).float())


def _read_step(graphs: Graphs, output: Any, states: Value) -> Value:
    mapped = apply(output.from_state, states)
    if output.features is None:
        return mapped
    is_present = graphs.encoder.Equal(graphs.source.unsqueeze(2), list(output.feature_ids)).float().max(1)
    return mapped + graphs.row_context(is_present @ output.features.weight, output.features.embedding_dim)


def _gaps(graphs: Graphs, table: torch.Tensor, is_match: Value, like: Value) -> Value:
    """Add the last token to the table of matches, and return the vectors of the two gaps at each place."""
    graph = graphs.decoder
    lengths = graphs.state(like * 0.0, _PLACE)
    target_gaps = graphs.state(like * 0.0 - 1.0, _PLACE)  # the start token makes these 0
    numbers = graph.arange(is_match.size(1))
    is_before = graph.LessOrEqual(numbers, numbers.unsqueeze(1)).float()

    def running_max(values: Value) -> Value:
        return (values.unsqueeze(1) * is_before).max(2)

    next_lengths = graph.Max(running_max(_moved_on(lengths + is_match, 0.0)), lengths)
    next_target_gaps = (target_gaps + 1.0) * graph.Equal(next_lengths, lengths).float()
    graphs.update(lengths, next_lengths)
    graphs.update(target_gaps, next_target_gaps)
    has_grown = graph.Greater(next_lengths, _moved_on(next_lengths, 0.0)).float()
    source_gaps = numbers.float() - running_max(numbers.float() * has_grown)

    kinds = graph.Min(next_target_gaps, TARGET_GAPS - 1.0) * float(SOURCE_GAPS) + graph.Min(
        source_gaps, SOURCE_GAPS - 1.0
    )
    both = table[:TARGET_GAPS, None] + table[TARGET_GAPS:]
    return graph.Gather(both.flatten(0, 1), graph.Cast(kinds, to=INT))


def _choose(output: Any, hidden: Value, places: _Places) -> tuple[Value, Value]:
    """Return the probabilities of the actions, [rows, place, 3], and of the token that is written."""
    graph = hidden.graph
    at_end = torch.tensor([0, -math.inf, -math.inf])
    in_text = torch.tensor([0.0, 0.0, 0.0 if output.config.copy_action else -math.inf])
    allowed = graph.Where(graph.Greater(places.is_text, 0.0).unsqueeze(2), in_text, at_end)
    ends_early = graph.Sub(1.0, places.is_end).unsqueeze(2) * (NEVER * (torch.arange(output.size) == END))
    actions = graph.Softmax(apply(output.to_actions, hidden) + allowed)
    return actions, graph.Softmax(apply(output.to_tokens, hidden) + ends_early)


def _walk(
    graphs: Graphs,
    size: int,
    scores: Value,
    actions: Value,
    token_probs: Value,
    places: _Places,
    is_same: Value,
    like: Value,
) -> Value:
    """Take a step of the forward algorithm, and return the log-probability that the pointer stops at each place."""
    encoder = graphs.encoder
    graph = graphs.decoder
    # As if the pointer had stopped at the first place, and inserted the start token for certain.
    zeros = like * 0.0
    at_first = encoder.Where(encoder.Equal(encoder.arange(like.size(1)), 0), zeros, LOG_ZERO)
    last_stops = graphs.state(at_first, _PLACE)
    last_actions = graphs.state(zeros.unsqueeze(2) + torch.tensor([1.0, 0.0, 0.0]), _PLACE, 3)
    last_token_probs = graphs.state(zeros.unsqueeze(2) + torch.ones(size), _PLACE, size)

    written = graph.Equal(graphs.tokens.unsqueeze(1, 2), torch.arange(size)[:, None]).float()
    evidence = (last_token_probs @ written).reshape(0, -1)
    inserts, substitutes, copies = (graph.Gather(last_actions, action, axis=2) for action in range(3))
    is_text = graph.Greater(places.is_text, 0.0)
    moving = graph.Where(is_text, clamped_log(substitutes * evidence + copies * is_same), LOG_ZERO)
    stayed = last_stops + clamped_log(inserts * evidence)
    moved = _moved_on(last_stops + moving, LOG_ZERO)
    pointer = graph.LogSoftmax(graph.Max(stayed, moved) + graph.Softplus(-graph.Abs(stayed - moved)))

    stopping = graph.Where(is_text, -graph.Softplus(-scores), graph.Sub(1.0, places.is_end) * LOG_ZERO)
    reaching = graph.CumSum(-graph.Softplus(scores) * places.is_text, 1, exclusive=True)
    stops = graph.Max(stopping + reaching + _log_cumsum_exp(pointer - reaching), LOG_ZERO)
    graphs.update(last_stops, stops)
    graphs.update(last_actions, actions)
    graphs.update(last_token_probs, token_probs)
    return stops


def _log_cumsum_exp(values: Value) -> Value:
    graph = values.graph
    numbers = graph.arange(values.size(1))
    terms = values.unsqueeze(1) + graph.Where(graph.LessOrEqual(numbers, numbers.unsqueeze(1)), 0.0, -math.inf)
    largest = terms.max(2, keepdims=True)
    return graph.Log(graph.Exp(terms - largest).sum(2)) + largest.reshape(0, -1)


def _moved_on(values: Value, first: float) -> Value:
    """Move each value of [rows, place] to the next place."""
    return values.graph.Pad(values, [0, 1, 0, 0], first).slice(1, 0, -1)
