"""One step of the recurrent, plain, Transformer and pooling decoders."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqlens.exporters.onnx.attention import cross_attention, decoder_self_attention
from seqlens.exporters.onnx.encoders import check_cells, feed_forward
from seqlens.exporters.onnx.graph import Graphs, Unsupported, Value
from seqlens.exporters.onnx.layers import Memory, embed, pool
from seqlens.exporters.onnx.weights import apply, linear
from seqlens.models.decoders.luong import RecurrentDecoder
from seqlens.models.decoders.plain import PlainDecoder
from seqlens.models.decoders.pooling import PoolingDecoder
from seqlens.models.transformer import TransformerDecoder
from seqlens.nn.embedding import Embedded
from seqlens.nn.positions import Positions


class Decoded(NamedTuple):
    """What a decoder gives at one step."""

    states: Value  # [rows, width]
    attention: Value | None  # [rows, source]


def decode(graphs: Graphs, network: Any, known_tokens: Value, memory: Memory) -> Decoded:
    """Add a network's target embeddings and its decoder to the graphs."""
    steps: dict[type, Callable[[Graphs, Any, Value, Memory], Decoded]] = {
        RecurrentDecoder: _recurrent,
        PlainDecoder: _plain,
        TransformerDecoder: _transformer,
        PoolingDecoder: _pooling,
    }
    if type(network.decoder) not in steps:
        raise Unsupported(f"a {network.config.decoder.kind} decoder")
    return steps[type(network.decoder)](graphs, network, known_tokens, memory)


def _recurrent(graphs: Graphs, network: Any, tokens: Value, memory: Memory) -> Decoded:
    decoder = network.decoder
    config = decoder.config
    graph = graphs.decoder
    first = graphs.encoder.Tanh(apply(decoder.bridge, memory.summary))
    last_output = None
    if config.input_feeding:
        last_output = graphs.state(graphs.encoder.full(0, first.size(0), decoder.width), decoder.width)
    hidden = _cells(graphs, decoder.cells[: config.layers], network.target_inputs, tokens, last_output, first)

    heads, attention = cross_attention(graphs, decoder.attention, hidden, memory)
    output_map = decoder.attention.output
    combine = decoder.combine.weight
    if config.layers_above:
        heads = apply(output_map, heads)
    elif isinstance(output_map, torch.nn.Linear):  # two maps in a row are one
        combine = torch.cat([combine[:, : config.hidden], combine[:, config.hidden :] @ output_map.weight], dim=1)
    for cell in decoder.cells[config.layers :]:
        hidden = hidden + _cell(graphs, cell, graph.Concat(hidden, heads, axis=1), first)

    output = apply(decoder.squash, linear(graph.Concat(hidden, heads, axis=1), combine, decoder.combine.bias))
    if last_output is not None:
        graphs.update(last_output, output)
    return Decoded(output, attention)


def _plain(graphs: Graphs, network: Any, tokens: Value, memory: Memory) -> Decoded:
    decoder = network.decoder
    if decoder.bridge is None:
        raise Unsupported("a decoder that starts in the encoder's last state")
    first = graphs.encoder.Tanh(apply(decoder.bridge, memory.summary))
    summary = graphs.row_context(memory.summary, network.encoder.width) if decoder.feeds_summary else None
    hidden = _cells(graphs, decoder.cells, network.target_inputs, tokens, summary, first)
    if decoder.attention is None:
        return Decoded(hidden, None)
    heads, attention = cross_attention(graphs, decoder.attention, hidden, memory)
    return Decoded(graphs.decoder.Concat(hidden, apply(decoder.attention.output, heads), axis=1), attention)


def _transformer(graphs: Graphs, network: Any, tokens: Value, memory: Memory) -> Decoded:
    states = embed(network.target_inputs, tokens, graphs.position)
    for layer in network.decoder.layers:
        heads = decoder_self_attention(graphs, layer.attention, apply(layer.attention_norm, states))
        states = states + apply(layer.attention.output, heads)
        heads, attention = cross_attention(graphs, layer.cross_attention, apply(layer.cross_norm, states), memory)
        states = states + apply(layer.cross_output, apply(layer.cross_attention.output, heads))
        states = feed_forward(layer, states)
    return Decoded(apply(network.decoder.norm, states), attention)


def _pooling(graphs: Graphs, network: Any, tokens: Value, memory: Memory) -> Decoded:
    decoder = network.decoder
    over = network.config.decoder.over
    pooled = memory.summary if decoder.pool is None else pool(over, memory.states, memory.mask)
    hidden = graphs.row_context(pooled, decoder.width)
    attention = None
    if decoder.attention is not None:
        heads, attention = cross_attention(graphs, decoder.attention, hidden, memory)
        hidden = hidden + apply(decoder.attention.output, heads)
    if decoder.layer is not None:
        expand, _, contract = decoder.layer
        hidden = hidden + apply(contract, graphs.decoder.Relu(apply(expand, hidden)))
    return Decoded(hidden, attention)


def _cells(graphs: Graphs, cells: Any, inputs: Any, tokens: Value, beside: Value | None, first: Value) -> Value:
    """Take a step with a stack of cells. The lowest reads the token's vector, followed by any `beside`."""
    check_cells(cells)
    from_inputs, from_hidden, bias = map(_gates_first, cells[0].weights())
    has_few_tokens = inputs.size <= len(from_hidden)
    if type(inputs) is Embedded and type(inputs.positions) is Positions and beside is None and has_few_tokens:
        # What a token adds to the gates is then worth a table of its own, in place of a product at each step.
        table = inputs.factor * inputs.table.weight @ from_inputs.T + bias
        hidden = _finish_cell(graphs, graphs.decoder.Gather(table, tokens), from_hidden, first)
    else:
        vectors = embed(inputs, tokens, graphs.position)
        if beside is not None:
            vectors = graphs.decoder.Concat(vectors, beside, axis=1)
        hidden = _cell(graphs, cells[0], vectors, first)
    for cell in cells[1:]:
        hidden = _cell(graphs, cell, hidden, first)
    return hidden


def _cell(graphs: Graphs, cell: Any, inputs: Value, first: Value) -> Value:
    from_inputs, from_hidden, bias = map(_gates_first, cell.weights())
    return _finish_cell(graphs, linear(inputs, from_inputs, bias), from_hidden, first)


def _finish_cell(graphs: Graphs, from_inputs: Value, hidden_weight: Tensor, first: Value) -> Value:
    """Add an LSTM's states, which start as `first` and as zero, and return its output."""
    graph = graphs.decoder
    width = hidden_weight.shape[1]
    hidden = graphs.state(first, width)
    memory = graphs.state(graphs.encoder.full(0, first.size(0), width), width)
    gates, candidate = (linear(hidden, hidden_weight) + from_inputs).split(1, 3 * width, width)
    input_gate, forget_gate, output_gate = graph.Sigmoid(gates).split(1, width, width, width)
    next_memory = forget_gate * memory + input_gate * graph.Tanh(candidate)
    next_hidden = output_gate * graph.Tanh(next_memory)
    graphs.update(hidden, next_hidden)
    graphs.update(memory, next_memory)
    return next_hidden


def _gates_first(weight: Tensor) -> Tensor:
    input_gate, forget_gate, candidate, output_gate = weight.chunk(4)
    return torch.cat([input_gate, forget_gate, output_gate, candidate])
