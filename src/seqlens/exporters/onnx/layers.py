"""Input layers and position encodings. The encoder's tensors are [batch, source, width], and a step's [rows, width]."""

import math
from typing import Any, NamedTuple

import torch

from seqlens.exporters.onnx.graph import Unsupported, Value
from seqlens.exporters.onnx.weights import lookup
from seqlens.nn.embedding import Embedded
from seqlens.nn.positions import Learned, Positions, Rotary, Rotated, Sinusoidal


class Memory(NamedTuple):
    """The output of an encoder, in its graph."""

    states: Value  # [batch, source, width]
    summary: Value  # [batch, width]
    mask: Value  # [batch, source], true at the real tokens
    mask_bias: Value  # [batch, 1, 1, source], 0 at the real tokens and −∞ at padding


def embed(inputs: Any, tokens: Value, positions: Value) -> Value:
    """Return the vectors of some tokens at some positions, [time]."""
    if type(inputs) is not Embedded:
        raise Unsupported("inputs other than embeddings")
    vectors = lookup(inputs.table.weight * inputs.factor, tokens)
    width = inputs.table.embedding_dim
    graph = tokens.graph
    marks: Any = inputs.positions
    if type(marks) in (Positions, Rotary):
        return vectors
    if type(marks) is Learned:
        last = marks.table.num_embeddings - 1
        return vectors + lookup(marks.table.weight * width**0.5, graph.Min(positions, last))
    if type(marks) not in (Sinusoidal, Rotated):
        raise Unsupported("such positions")
    angles = _angles(positions, width, marks.timescale).unsqueeze(2)
    waves = graph.Concat(graph.Sin(angles), graph.Cos(angles), axis=2).reshape(0, 2 * math.ceil(width / 2))
    waves = waves.slice(1, 0, width)
    if type(marks) is Rotated:
        waves = waves @ marks.rotation
    return vectors + waves


def mark_heads(marks: Positions, heads: Value, width: int, positions: Value) -> Value:
    """Rotate the queries or the keys of a self-attention, [batch, head, time, width], if its positions ask for that."""
    if not isinstance(marks, Rotary):
        return heads
    graph = heads.graph
    pairs = width // 2
    angles = _angles(positions, width, marks.timescale).slice(1, 0, pairs)
    cos = graph.Cos(angles)
    sin = graph.Sin(angles)
    x, y, unpaired = heads.split(3, pairs, pairs, width % 2)
    return graph.Concat(x * cos - y * sin, x * sin + y * cos, unpaired, axis=3)


def pool(kind: str, states: Value, mask: Value) -> Value:
    """Return the `mean` or the `max` of the states over the real tokens."""
    if kind == "max":
        return states.graph.Where(mask.unsqueeze(2), states, -math.inf).max(1)
    weights = mask.float().unsqueeze(2)
    return (states * weights).sum(1) / weights.sum(1)


def _angles(positions: Value, width: int, timescale: float) -> Value:
    return positions.float().unsqueeze(1) * timescale ** (torch.arange(0, width, 2) / -width)
