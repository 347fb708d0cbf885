"""The graphs of a whole network, or of an ensemble."""

import math
from collections.abc import Sequence
from copy import deepcopy

import torch

from seqlens.core.constants import UNKNOWN
from seqlens.exporters.onnx.decoders import decode
from seqlens.exporters.onnx.edits import edits
from seqlens.exporters.onnx.encoders import encode
from seqlens.exporters.onnx.files import graph_files
from seqlens.exporters.onnx.graph import Graphs, Unsupported, Value
from seqlens.exporters.onnx.greedy import greedy_graph
from seqlens.exporters.onnx.outputs import Predicted, label, pointer_generator, softmax
from seqlens.models.network import Network
from seqlens.nn.outputs.edits import Edits
from seqlens.nn.outputs.label import Label
from seqlens.nn.outputs.pointer_generator import PointerGenerator
from seqlens.nn.outputs.softmax import Softmax
from seqlens.runtime.onnx_names import DECODER_FILE, ENCODER_FILE, GREEDY_FILE

_OUTPUTS = {Softmax: softmax, Label: label, PointerGenerator: pointer_generator, Edits: edits}
_FAR_BELOW = -1e30  # for a token that every network rules out, since −∞ cannot be subtracted


@torch.no_grad()
def build_graphs(networks: Sequence[Network], banned: Sequence[int], is_int8: bool) -> dict[str, bytes]:
    """Return the files of the graphs by their names, or raise `Unsupported`. A search may not write `banned`."""
    graphs = Graphs(is_int8)
    decoder = graphs.decoder
    members = [_add_network(graphs, _on_cpu(network)) for network in networks]
    log_probs = [member.log_probs for member in members]
    mixed = Predicted(
        _log_mean_exp(log_probs),
        _mean([member.attention for member in members]),
        _mean([member.copy_probs for member in members]),
    )
    for name, value in mixed._asdict().items():
        if value is not None:
            decoder.output(name, value, ["rows", "vocabulary" if name == "log_probs" else "source"])
    if len(members) > 1:
        stacked = decoder.Concat(*(values.unsqueeze(1) for values in log_probs), axis=1)
        decoder.output("member_log_probs", stacked, ["rows", len(members), "vocabulary"])
    finished = {ENCODER_FILE: graphs.encoder.finished(), DECODER_FILE: decoder.finished()}
    finished[GREEDY_FILE] = greedy_graph(graphs, mixed.log_probs, mixed.attention, banned)
    return graph_files(finished)


def _on_cpu(network: Network) -> Network:
    if network.device.type == "cpu":
        return network
    return deepcopy(network).cpu()


def _add_network(graphs: Graphs, network: Network) -> Predicted:
    def known(tokens: Value) -> Value:
        if not network.config.output.copies:
            return tokens
        return tokens.graph.Where(tokens.graph.Less(tokens, network.target_inputs.size), tokens, UNKNOWN)

    if type(network.output) not in _OUTPUTS:
        raise Unsupported(f"a {network.config.output.kind} output layer")
    memory = encode(graphs, network, known(graphs.source))
    tokens = known(graphs.tokens)
    decoded = decode(graphs, network, tokens, memory)
    return _OUTPUTS[type(network.output)](graphs, network.output, decoded, tokens, memory)


def _mean(of_members: list[Value | None]) -> Value | None:
    values = list(filter(None, of_members))
    if len(values) < 2:
        return next(iter(values), None)
    return values[0].graph.Mean(*values)


def _log_mean_exp(log_probs: list[Value]) -> Value:
    if len(log_probs) == 1:
        return log_probs[0]
    graph = log_probs[0].graph
    largest = graph.Max(*log_probs, _FAR_BELOW)
    total = graph.Sum(*(graph.Exp(values - largest) for values in log_probs))
    return graph.Log(total) + largest - math.log(len(log_probs))
