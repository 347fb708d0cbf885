"""The recurrent, Transformer and convolutional encoders."""

import math
from typing import Any

from onnx import TensorProto

from seqlens.core.constants import PAD
from seqlens.exporters.onnx.attention import encoder_self_attention
from seqlens.exporters.onnx.graph import INT, Graphs, Unsupported, Value
from seqlens.exporters.onnx.layers import Memory, embed, pool
from seqlens.exporters.onnx.weights import apply, lstm
from seqlens.models.encoders.convolutional import ConvolutionalEncoder
from seqlens.models.encoders.recurrent import RecurrentEncoder
from seqlens.models.transformer import TransformerEncoder
from seqlens.nn.cells.lstm import LSTM


def encode(graphs: Graphs, network: Any, known_tokens: Value) -> Memory:
    """Add a network's source embeddings and its encoder to the encoder's graph."""
    graph = graphs.encoder
    encoder = network.encoder
    if type(encoder) not in (RecurrentEncoder, TransformerEncoder, ConvolutionalEncoder):
        raise Unsupported(f"a {network.config.encoder.kind} encoder")
    if network.config.bottleneck.narrows:
        raise Unsupported("a bottleneck")
    mask = graph.Greater(graphs.source, PAD)
    mask_bias = graph.Where(mask, 0.0, -math.inf).unsqueeze(1, 2)
    positions = graph.arange(graphs.source.size(1))
    inputs = embed(network.source_inputs, known_tokens, positions)

    if type(encoder) is RecurrentEncoder:
        lengths = graph.Cast(mask, to=INT).sum(1)
        states = _recurrent(encoder, inputs, lengths)
        kind = network.config.encoder.summary
        summary = _end_states(encoder, states, lengths) if kind == "ends" else pool(kind, states, mask)
    elif type(encoder) is TransformerEncoder:
        states = _transformer(encoder, inputs, positions, mask_bias)
        summary = pool("mean", states, mask)
    else:
        states = _convolutional(encoder, inputs * mask.float().unsqueeze(2))
        summary = pool("max", states, mask)
    return Memory(states, summary, mask, mask_bias)


def feed_forward(layer: Any, states: Value) -> Value:
    """Return the states plus the output of a Transformer layer's feed-forward block."""
    inner = states.graph.Relu(apply(layer.expand, apply(layer.feed_forward_norm, states)))
    return states + apply(layer.contract, inner)


def check_cells(cells: Any) -> None:
    if any(type(cell) is not LSTM for cell in cells):
        raise Unsupported("recurrent cells other than the LSTM")


def _recurrent(encoder: Any, inputs: Value, lengths: Value) -> Value:
    graph = inputs.graph
    check_cells(encoder.forwards)
    direction = "reverse" if encoder.reverse else "forward"
    if encoder.backwards:
        direction = "bidirectional"
    short_lengths = graph.Cast(lengths, to=TensorProto.INT32)

    states = inputs.transpose(1, 0, 2)
    for layer, cell in enumerate(encoder.forwards):
        cells = [cell, *encoder.backwards[layer : layer + 1]]
        first_outputs = None
        if encoder.starts is not None:
            starts = encoder.starts.view(len(cells), -1, 1, encoder.hidden_width)[:, layer]
            first_outputs = graph.Expand(starts, graph.vector(1, inputs.size(0), 1))
        outputs = lstm(states, cells, short_lengths, first_outputs, direction).transpose(0, 2, 1, 3).reshape(0, 0, -1)
        if layer > 0 and encoder.shortcut is not None:
            outputs = states + outputs
        states = outputs
    states = states.transpose(1, 0, 2)
    if encoder.shortcut is None:
        return states
    return apply(encoder.norm, states) + apply(encoder.shortcut, inputs)


def _end_states(encoder: Any, states: Value, lengths: Value) -> Value:
    graph = states.graph
    first = graph.Gather(states, 0, axis=1)
    if encoder.reverse:
        return first
    last = graph.GatherND(states, (lengths - 1).unsqueeze(1), batch_dims=1)
    if not encoder.backwards:
        return last
    hidden = encoder.hidden_width
    return graph.Concat(last.slice(1, 0, hidden), first.slice(1, hidden, 2 * hidden), axis=1)


def _transformer(encoder: Any, states: Value, positions: Value, mask_bias: Value) -> Value:
    for layer in encoder.layers:
        attended = encoder_self_attention(layer.attention, apply(layer.attention_norm, states), positions, mask_bias)
        states = feed_forward(layer, states + apply(layer.attention.output, attended))
    return apply(encoder.norm, states)


def _convolutional(encoder: Any, inputs: Value) -> Value:
    graph = inputs.graph
    responses = []
    for window, filters in zip(encoder.windows, encoder.filters, strict=True):
        moves = [(window - 1) // 2 - offset for offset in range(window)]
        padded = graph.Pad(inputs, [0, window, 0, 0, window, 0])
        shifted = [padded.slice(1, window - places, -window - places) for places in moves]
        responses.append(apply(filters, graph.Concat(*shifted, axis=2)))
    return graph.Relu(graph.Concat(*responses, axis=2))
