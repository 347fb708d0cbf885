"""Turning graphs into files, with their large weights in one file that all of them share."""

from collections.abc import Iterator, Mapping

from onnx import GraphProto, external_data_helper, helper

from seqlens.exporters.onnx.graph import RUNTIME_DOMAIN
from seqlens.runtime.onnx_names import WEIGHTS_FILE

_OPSET = 18
_IR_VERSION = 8  # the oldest that has this opset, for the sake of older runtimes
_MIN_SHARED_BYTES = 1024  # shapes must stay in their graph
_ALIGNMENT = 64


def graph_files(graphs: Mapping[str, GraphProto]) -> dict[str, bytes]:
    """Return the content of each graph's file, by its name, and that of the weights' file."""
    weights = bytearray()
    offsets: dict[bytes, int] = {}
    files = {}
    for name, graph in graphs.items():
        parts = list(_with_subgraphs(graph))
        for tensor in (tensor for part in parts for tensor in part.initializer):
            content = tensor.raw_data
            if len(content) < _MIN_SHARED_BYTES:
                continue
            if content not in offsets:
                weights += bytes(-len(weights) % _ALIGNMENT)
                offsets[content] = len(weights)
                weights += content
            external_data_helper.set_external_data(tensor, WEIGHTS_FILE, offsets[content], len(content))
            tensor.ClearField("raw_data")

        opsets = [helper.make_opsetid("", _OPSET)]
        if any(node.domain for part in parts for node in part.node):
            opsets.append(helper.make_opsetid(RUNTIME_DOMAIN, 1))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="seqlens")
        files[name] = model.SerializeToString()
    return files | {WEIGHTS_FILE: bytes(weights)}


def _with_subgraphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        yield from (attribute.g for attribute in node.attribute if attribute.HasField("g"))
