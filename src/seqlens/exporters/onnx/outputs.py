"""The softmax, label and pointer-generator output layers."""

import math
from typing import Any, NamedTuple

import torch

from seqlens.core.constants import END, SPECIAL_LABELS, START
from seqlens.exporters.onnx.decoders import Decoded
from seqlens.exporters.onnx.graph import INT, Graphs, Value
from seqlens.exporters.onnx.layers import Memory
from seqlens.exporters.onnx.weights import apply, linear
from seqlens.nn.outputs.base import MIN_PROBABILITY


class Predicted(NamedTuple):
    """What an output layer gives at one step."""

    log_probs: Value  # [rows, vocabulary]
    attention: Value | None  # [rows, source]
    copy_probs: Value | None = None  # [rows, source]


def softmax(graphs: Graphs, output: Any, decoded: Decoded, known_tokens: Value, memory: Memory) -> Predicted:
    logits = linear(decoded.states, output.table.weight, output.bias)
    return Predicted(graphs.decoder.LogSoftmax(logits), decoded.attention)


def label(graphs: Graphs, output: Any, decoded: Decoded, known_tokens: Value, memory: Memory) -> Predicted:
    graph = graphs.decoder
    special = len(SPECIAL_LABELS)
    logits = linear(decoded.states, output.table.weight[special:], output.bias)
    first_step = graph.Pad(graph.LogSoftmax(logits), [0, special, 0, 0], -math.inf)
    later_steps = torch.where(torch.arange(output.table.num_embeddings) == END, 0.0, -math.inf)
    is_first = graph.Equal(graphs.tokens, START).unsqueeze(1)
    return Predicted(graph.Where(is_first, first_step, later_steps), decoded.attention)


def pointer_generator(graphs: Graphs, output: Any, decoded: Decoded, known_tokens: Value, memory: Memory) -> Predicted:
    graph = graphs.decoder
    weights = decoded.attention
    assert weights is not None
    from_context = graphs.row_context(apply(output.from_context, memory.states).reshape(0, -1), "source")
    from_input = graph.Gather(output.table.weight @ output.from_input.weight.T, known_tokens)
    gate_logits = (weights * from_context).sum(1, keepdims=True) + apply(output.from_state, decoded.states) + from_input
    copy_probs = graph.Sigmoid(-gate_logits) * weights
    generate_share = graph.Sub(1.0, copy_probs.sum(1, keepdims=True))
    generate_probs = generate_share * graph.Softmax(linear(decoded.states, output.table.weight, output.bias))
    return Predicted(add_copies(graphs, generate_probs, copy_probs, output.size), weights, copy_probs)


def add_copies(graphs: Graphs, generate_probs: Value, copy_probs: Value, size: int) -> Value:
    """Add each position's probability to its token's, and return logarithms for the vocabulary and the positions."""
    graph = graphs.decoder
    source = graphs.row_context(graphs.source, "source", kind=INT)
    padded = graph.Pad(generate_probs, graph.vector(0, 0, 0, source.size(1)))
    probs = graph.ScatterElements(padded, source, copy_probs, axis=1, reduction="add")

    # The id V + i is in use only if an unknown token first stands at position i.
    is_used = graph.Equal(source, graph.arange(source.size(1)) + size)
    return clamped_log(probs) + graph.Pad(graph.Where(is_used, 0.0, -math.inf), [0, size, 0, 0])


def clamped_log(probs: Value) -> Value:
    return probs.graph.Log(probs.graph.Max(probs, MIN_PROBABILITY))
