"""Building ONNX graphs with ordinary expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor

from seqlens.runtime.onnx_names import CONTEXT, NEXT, STATE

RUNTIME_DOMAIN = "com.microsoft"  # of the operators that only ONNX Runtime has

FLOAT = TensorProto.FLOAT
INT = TensorProto.INT64

Shape = Sequence[int | str]


class Unsupported(Exception):
    """A part of a network has no graph. The message names the part."""


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. The other operand of an operator may be a number, an array or a weight."""

    graph: "Graph"
    name: str

    def __add__(self, other: Any) -> "Value":
        return self.graph.Add(self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph.Sub(self, other)

    def __mul__(self, other: Any) -> "Value":
        return self.graph.Mul(self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.graph.Div(self, other)

    def __matmul__(self, other: Any) -> "Value":
        return self.graph.MatMul(self, other)

    def __neg__(self) -> "Value":
        return self.graph.Neg(self)

    def float(self) -> "Value":
        return self.graph.Cast(self, to=FLOAT)

    def size(self, axis: int) -> "Value":
        """Return the length of an axis, as a vector of one number."""
        return self.graph.Shape(self, start=axis, end=axis + 1)

    def reshape(self, *sizes: "int | Value") -> "Value":
        """Give the tensor another shape. A size of 0 keeps that of the same axis, and -1 takes what is left."""
        return self.graph.Reshape(self, self.graph.vector(*sizes))

    def transpose(self, *axes: int) -> "Value":
        return self.graph.Transpose(self, perm=axes)

    def unsqueeze(self, *axes: int) -> "Value":
        return self.graph.Unsqueeze(self, axes)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.ReduceSum(self, [axis], keepdims=keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.ReduceMax(self, [axis], keepdims=keepdims)

    def slice(self, axis: int, start: int, end: int) -> "Value":
        return self.graph.Slice(self, [start], [end], [axis])

    def split(self, axis: int, *sizes: int) -> list["Value"]:
        return self.graph.nodes_with("Split", [self, sizes], len(sizes), axis=axis)


class Graph:
    """A graph under construction. A method with a capital, such as `graph.Softmax(x, axis=1)`, adds that operator.

    Args:
        name: What the names of its tensors begin with.
        is_int8: Whether large weights are rounded to 8 bits.
    """

    def __init__(self, name: str, is_int8: bool) -> None:
        self.name = name
        self.is_int8 = is_int8
        self.nodes: list[NodeProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self._constants: dict[tuple[str, tuple[int, ...], bytes], TensorProto] = {}

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self._node, operator)

    def input(self, name: str, kind: int, shape: Shape) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def output(self, name: str, value: Value, shape: Shape, kind: int = FLOAT) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def constant(self, content: Any) -> Value:
        """Store a weight, an array or some numbers. Equal ones are stored once."""
        array = as_array(content)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"{self.name}/constant{len(self._constants)}")
        return Value(self, self._constants[key].name)

    def vector(self, *sizes: int | Value) -> Value:
        """Join whole numbers, and vectors that hold one, into a shape."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(sizes)
        return self.Concat(*([size] if isinstance(size, int) else size for size in sizes), axis=0)

    def full(self, fill: float, *sizes: int | Value) -> Value:
        return self.Expand(float(fill), self.vector(*sizes))

    def arange(self, size: Value) -> Value:
        return self.Range(0, self.Squeeze(size), 1)

    def nodes_with(self, operator: str, inputs: Sequence[Any], outputs: int, **attributes: Any) -> list[Value]:
        """Add an operator that has several outputs. An input of None is left out."""
        names = [f"{self.name}/{operator}{len(self.nodes)}.{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(operator, list(map(self._name_of, inputs)), names, **attributes))
        return [Value(self, name) for name in names]

    def finished(self) -> GraphProto:
        """Return the graph as it stands, without the nodes and weights that no output needs."""
        needed = {output.name for output in self.outputs}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
                needed.update(_contexts_read_inside(node))
        constants = [constant for constant in self._constants.values() if constant.name in needed]
        return helper.make_graph(nodes[::-1], self.name, self.inputs, self.outputs, constants)

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.nodes_with(operator, inputs, 1, **attributes)[0]

    def _name_of(self, operand: Any) -> str:
        if operand is None:
            return ""
        if not isinstance(operand, Value):
            return self.constant(operand).name
        assert operand.graph is self, "a tensor passes between the graphs only as context or state"
        return operand.name


class Graphs:
    """The two graphs of a model: the encoder's, which runs once, and the decoder's, which runs at each step.

    Attributes:
        source: The encoder's input of token ids, [batch, source].
        tokens: The decoder's input of the last token of each hypothesis, [rows].
        position: The decoder's input of the number of earlier steps, as a vector of one number.
        first_states: For each state of the decoder, the encoder's tensor that it starts as.
    """

    def __init__(self, is_int8: bool) -> None:
        self.encoder = Graph("encoder", is_int8)
        self.decoder = Graph("decoder", is_int8)
        self.source = self.encoder.input("source", INT, ["batch", "source"])
        self.tokens = self.decoder.input("tokens", INT, ["rows"])
        self.position = self.decoder.input("position", INT, [1])
        self.first_states: dict[Value, Value] = {}
        self._contexts: dict[Value, Value] = {}
        self._state_shapes: dict[Value, Shape] = {}

    def context(self, value: Value, *shape: int | str, kind: int = FLOAT) -> Value:
        """Hand a tensor of the encoder, [batch, *shape], to every step."""
        if value not in self._contexts:
            name = f"{CONTEXT}{len(self._contexts)}"
            self.encoder.output(name, value, ["batch", *shape], kind)
            self._contexts[value] = self.decoder.input(name, kind, ["batch", *shape])
        return self._contexts[value]

    def row_context(self, value: Value, *shape: int | str, kind: int = FLOAT) -> Value:
        """Do as `context` does, and repeat each example for its hypotheses: [rows, *shape]."""
        return self.decoder.Gather(self.context(value, *shape, kind=kind), self._example_of_row)

    def state(self, first: Value, *shape: int | str) -> Value:
        """Add a state, [rows, *shape], that starts as a tensor of the encoder. `update` must give it its next value."""
        name = f"{STATE}{len(self._state_shapes)}"
        self.encoder.output(name, first, ["batch", *[f"first_{size}" if size == "past" else size for size in shape]])
        state = self.decoder.input(name, FLOAT, ["rows", *shape])
        self._state_shapes[state] = ["rows", *[f"next_{size}" if size == "past" else size for size in shape]]
        self.first_states[state] = first
        return state

    def update(self, state: Value, value: Value) -> None:
        self.decoder.output(NEXT + state.name, value, self._state_shapes[state])

    @cached_property
    def _example_of_row(self) -> Value:
        rows = self.tokens.size(0)
        batch = next(iter(self._contexts.values())).size(0)
        return self.decoder.arange(rows) / (rows / batch)


def _contexts_read_inside(node: NodeProto) -> list[str]:
    """Return what the body of a loop reads from the graph around it."""
    inner_nodes = [inner for attribute in node.attribute for inner in attribute.g.node]
    return [name for inner in inner_nodes for name in inner.input if name.startswith(CONTEXT)]


def as_array(content: Any) -> np.ndarray:
    """Return a weight or some numbers as an array, with float32 for all that are not whole."""
    if isinstance(content, Tensor):
        content = content.detach().cpu().numpy()
    array = np.asarray(content)
    if array.dtype == np.float64:
        return array.astype(np.float32)
    return array
