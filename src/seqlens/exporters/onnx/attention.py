"""Attention with a bilinear score. Each function returns the heads side by side, before the attention's output map."""

from typing import Any

import torch

from seqlens.exporters.onnx.graph import INT, Graphs, Unsupported, Value
from seqlens.exporters.onnx.layers import Memory, mark_heads
from seqlens.exporters.onnx.weights import linear
from seqlens.nn.attention import Attention
from seqlens.nn.attention.relative import BIAS_SCALE, TINY, Relative
from seqlens.nn.attention.scores import Bilinear
from seqlens.nn.attention.weightings import Soft


def encoder_self_attention(attention: Any, states: Value, positions: Value, mask_bias: Value) -> Value:
    """Attend within the source, [batch, source, width]."""
    _check(attention)
    queries, keys, values = (
        part.reshape(0, 0, attention.heads, -1).transpose(0, 2, 1, 3) for part in _project(attention, states)
    )
    width = attention.width // attention.heads
    queries, keys = (mark_heads(attention.positions, part, width, positions) for part in (queries, keys))
    weights = states.graph.Softmax(queries @ keys.transpose(0, 1, 3, 2) + mask_bias)
    return (weights @ values).transpose(0, 2, 1, 3).reshape(0, 0, -1)


def decoder_self_attention(graphs: Graphs, attention: Any, states: Value) -> Value:
    """Attend from one step, [rows, width], to itself and to the steps before, whose keys and values are states."""
    _check(attention)
    heads = attention.heads
    width = attention.width // heads
    queries, key, value = (part.reshape(0, heads, 1, width) for part in _project(attention, states))
    queries, key = (mark_heads(attention.positions, part, width, graphs.position) for part in (queries, key))

    def with_past(new: Value) -> Value:
        past = graphs.state(graphs.encoder.full(0, graphs.source.size(0), heads, 0, width), heads, "past", width)
        whole = graphs.decoder.Concat(past, new, axis=2)
        graphs.update(past, whole)
        return whole

    weights = graphs.decoder.Softmax(queries @ with_past(key).transpose(0, 1, 3, 2))
    return (weights @ with_past(value)).reshape(0, -1)


def cross_attention(graphs: Graphs, attention: Any, states: Value, memory: Memory) -> tuple[Value, Value]:
    """Attend from one step, [rows, width], to the source. Also returns the heads' mean weights, [rows, source]."""
    _check(attention, Relative)
    decoder = graphs.decoder
    heads = attention.heads
    key_map = _key_map(attention)
    query_width = len(key_map) // heads
    value_width = attention.width // heads
    keys = _mapped(memory.states, key_map).reshape(0, 0, heads, query_width).transpose(0, 2, 3, 1)
    values = _mapped(memory.states, _matrix(attention.value, attention.width))
    values = values.reshape(0, 0, heads, value_width).transpose(0, 2, 1, 3)
    keys = graphs.context(keys, heads, query_width, "source")
    values = graphs.context(values, heads, "source", value_width)

    # The hypotheses of an example are the queries of one row, so they share its keys.
    flat_queries = _mapped(states, _matrix(attention.query, len(key_map)) * attention.score.scale)
    queries = flat_queries.reshape(keys.size(0), -1, heads, query_width).transpose(0, 2, 1, 3)
    weights = decoder.Softmax(queries @ keys + graphs.context(memory.mask_bias, 1, 1, "source"))
    if type(attention.weighting) is Relative:
        weights = _relative(graphs, attention.weighting, flat_queries, weights, memory, heads)
    attended = (weights @ values).transpose(0, 2, 1, 3).reshape(-1, attention.width)
    return attended, decoder.Flatten(decoder.ReduceMean(weights, [1], keepdims=False), axis=2)


def _relative(graphs: Graphs, weighting: Any, queries: Value, matches: Value, memory: Memory, heads: int) -> Value:
    """Turn the softmax of the scores into the weights of relative attention. Both are [batch, head, beam, source]."""
    encoder = graphs.encoder
    decoder = graphs.decoder
    shifts = torch.arange(-weighting.radius, weighting.radius + 1)
    count = len(shifts)
    lengths = encoder.Cast(memory.mask, to=INT).sum(1).unsqueeze(1, 2)
    positions = encoder.arange(graphs.source.size(1))
    origins = encoder.Mod(positions - shifts[:, None], lengths)
    at_end = encoder.Expand(encoder.Equal(positions, lengths - 1).float(), [1, heads, 1])
    last = graphs.state(at_end, heads, "source")

    move_map = torch.block_diag(*(layer.weight for layer in weighting.moves))
    moves = queries @ move_map.T + BIAS_SCALE * weighting.bias.flatten()
    shift_probs, jump_probs = decoder.Softmax(moves.reshape(0, heads, -1)).split(2, count, 1)
    row_origins = decoder.Expand(
        graphs.row_context(origins, count, "source", kind=INT).reshape(0, 1, -1), [1, heads, 1]
    )
    shifted = decoder.GatherElements(last, row_origins, axis=2).reshape(0, heads, count, -1)
    jumps = jump_probs / graphs.row_context(lengths.float(), 1, 1) + TINY
    prior = (shift_probs.unsqueeze(3) * shifted).sum(2) + jumps

    by_example = matches.transpose(0, 2, 1, 3)
    weights = decoder.Reshape(by_example, decoder.Shape(prior)) * prior
    weights = weights / weights.sum(2, keepdims=True)
    graphs.update(last, weights)
    return decoder.Reshape(weights, decoder.Shape(by_example)).transpose(0, 2, 1, 3)


def _project(attention: Any, states: Value) -> list[Value]:
    """Return the queries, the keys and the values of a self-attention, from one product."""
    width = attention.width
    maps = [_matrix(attention.query, width) * attention.score.scale, _key_map(attention)]
    maps.append(_matrix(attention.value, width))
    return linear(states, torch.cat(maps)).split(-1, width, width, width)


def _key_map(attention: Any) -> torch.Tensor:
    """Return the attention's map of the keys, followed by the score's own for each head."""
    matrix = _matrix(attention.key, attention.width)
    if isinstance(attention.score.key_map, torch.nn.Identity):
        return matrix
    return torch.block_diag(*(layer.weight.cpu() for layer in attention.score.key_map)) @ matrix


def _matrix(projection: Any, width: int) -> torch.Tensor:
    if isinstance(projection, torch.nn.Identity):
        return torch.eye(width)
    return projection.weight.cpu()


def _mapped(states: Value, matrix: torch.Tensor) -> Value:
    if torch.equal(matrix, torch.eye(len(matrix))):
        return states
    return linear(states, matrix)


def _check(attention: Any, *other_weightings: type) -> None:
    if type(attention) is not Attention:
        raise Unsupported("attention with several hops")
    if type(attention.score) is not Bilinear:
        raise Unsupported("attention scores other than dot, scaled and multiplicative")
    if type(attention.weighting) not in (Soft, *other_weightings):
        raise Unsupported("attention weightings other than soft and relative")
    if attention.coverage is not None or attention.gate is not None:
        raise Unsupported("attention with coverage or a gate")
