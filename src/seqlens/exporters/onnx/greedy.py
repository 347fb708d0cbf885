"""The graph of a whole greedy search: the encoder, and a loop over the decoder.

It spares a short input the cost of a call for each step, which is about half of its time.
"""

import math
from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, TensorProto, helper

from seqlens.core.constants import END, START
from seqlens.exporters.onnx.graph import FLOAT, INT, Graphs, Value
from seqlens.runtime.onnx_names import NEXT


def greedy_graph(graphs: Graphs, log_probs: Value, attention: Value | None, banned: Sequence[int]) -> GraphProto:
    """Add the loop to a model's finished graphs, whose own inputs and outputs are then no longer usable."""
    outer = graphs.encoder
    body = graphs.decoder
    limits = outer.input("limits", INT, ["batch"])
    iteration = Value(body, "iteration")
    body.nodes.insert(0, helper.make_node("Unsqueeze", [iteration.name, body.constant([0]).name], ["position"]))

    bias = np.zeros(max(banned) + 1, dtype=np.float32)
    bias[list(banned)] = -math.inf
    allowed = log_probs + body.Pad(bias, body.vector(0, log_probs.size(1) - len(bias)))
    tokens = body.ArgMax(allowed, axis=1, keepdims=False)
    # A row's limit becomes 0 once it has ended, so the loop ends with the last step that any row needs.
    left = body.Where(body.Equal(tokens, END), 0, Value(body, "left"))
    goes_on = body.Greater(left.max(0), iteration)
    results = {
        "output_tokens": (tokens, INT),
        "token_log_probs": (allowed.max(1), FLOAT),
        "end_log_probs": (body.Gather(log_probs, END, axis=1), FLOAT),
    }
    if attention is not None:
        results["source_positions"] = (body.ArgMax(attention, axis=1, keepdims=False), INT)

    info = helper.make_tensor_value_info
    states = [state.name for state in graphs.first_states]
    counters = [info(iteration.name, INT, []), info("goes_on", TensorProto.BOOL, [])]
    body.inputs = [*counters, info("tokens", INT, None), info("left", INT, None)]
    body.inputs += [info(name, FLOAT, None) for name in states]
    body.outputs = [info(goes_on.name, TensorProto.BOOL, []), info(body.Identity(tokens).name, INT, None)]
    body.outputs += [info(left.name, INT, None), *(info(NEXT + name, FLOAT, None) for name in states)]
    body.outputs += [info(value.name, kind, ["batch"]) for value, kind in results.values()]

    carried = [outer.Expand(START, graphs.source.size(0)), limits, *graphs.first_states.values()]
    loop = outer.nodes_with("Loop", [None, True, *carried], len(carried) + len(results), body=body.finished())
    outer.outputs = []
    for (name, (_, kind)), value in zip(results.items(), loop[len(carried) :], strict=True):
        outer.output(name, value, ["step", "batch"], kind)
    return outer.finished()
