"""The operators that have large weights, in float32 or in int8."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from seqlens.exporters.onnx.graph import RUNTIME_DOMAIN, Graph, Value, as_array

_MIN_WEIGHTS_TO_ROUND = 4096  # rounding a smaller matrix saves nothing
# Without VNNI, x86 processors add two products of 8 bits in 16 bits, which weights of the full range would overflow.
_MAX_FOR_PRODUCTS = 63
_MAX_FOR_TABLES = 127


def linear(inputs: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
    """Return inputs Wᵀ + b, for a weight [outputs, inputs]."""
    graph = inputs.graph
    matrix = as_array(weight).T
    if _is_rounded(graph, matrix):
        rounded, scales = _rounded(matrix, 0, _MAX_FOR_PRODUCTS)
        zeros = np.zeros_like(scales, dtype=np.int8)
        return graph.DynamicQuantizeMatMul(inputs, rounded, scales, zeros, bias, domain=RUNTIME_DOMAIN)
    product = inputs @ matrix
    if bias is None:
        return product
    return product + bias


def apply(module: Any, inputs: Value) -> Value:
    """Apply a linear map, a layer norm, a tanh or the identity."""
    if isinstance(module, nn.Linear):
        return linear(inputs, module.weight, module.bias)
    if isinstance(module, nn.LayerNorm):
        return inputs.graph.LayerNormalization(inputs, module.weight, module.bias, epsilon=module.eps)
    if isinstance(module, nn.Tanh):
        return inputs.graph.Tanh(inputs)
    assert isinstance(module, nn.Identity)
    return inputs


def lookup(table: Tensor, ids: Value) -> Value:
    """Return the rows of a table."""
    graph = ids.graph
    rows = as_array(table)
    if not _is_rounded(graph, rows):
        return graph.Gather(rows, ids)
    rounded, scales = _rounded(rows, 1, _MAX_FOR_TABLES)
    return graph.Gather(rounded, ids).float() * graph.Gather(scales[:, None], ids)


def lstm(inputs: Value, cells: list[Any], lengths: Value, first_outputs: Value | None, direction: str) -> Value:
    """Run an LSTM cell in each direction over inputs [time, batch, width]. Returns [time, direction, batch, hidden]."""
    graph = inputs.graph
    weights = [[_in_onnx_order(weight) for weight in cell.weights()] for cell in cells]
    from_inputs, from_hidden, bias = map(np.stack, zip(*weights, strict=True))
    biases = np.concatenate([bias, np.zeros_like(bias)], axis=1)
    settings = {"direction": direction, "hidden_size": from_hidden.shape[2]}
    if not _is_rounded(graph, from_hidden):
        return graph.LSTM(inputs, from_inputs, from_hidden, biases, lengths, first_outputs, **settings)

    matrices = []
    steps: list[np.ndarray] = []
    for weight in (from_inputs, from_hidden):
        rounded, scales = _rounded(weight.transpose(0, 2, 1), 1, _MAX_FOR_PRODUCTS)
        matrices.append(rounded)
        steps += [scales, np.zeros_like(scales, dtype=np.int8)]
    arguments = [inputs, *matrices, biases, lengths, first_outputs, None, None, *steps]
    return graph.DynamicQuantizeLSTM(*arguments, **settings, domain=RUNTIME_DOMAIN)


def _in_onnx_order(weight: Tensor) -> np.ndarray:
    input_gate, forget_gate, candidate, output_gate = np.split(as_array(weight), 4)
    return np.concatenate([input_gate, output_gate, forget_gate, candidate])


def _is_rounded(graph: Graph, weights: np.ndarray) -> bool:
    return graph.is_int8 and weights.size >= _MIN_WEIGHTS_TO_ROUND


def _rounded(weights: np.ndarray, axis: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Round each vector along an axis to whole multiples of its own scale, and return those and the scales."""
    scales = np.abs(weights).max(axis=axis, keepdims=True).clip(min=1e-12) / largest
    return np.round(weights / scales).astype(np.int8), scales.squeeze(axis)
