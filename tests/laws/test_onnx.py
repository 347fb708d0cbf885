"""Every network either has ONNX graphs that compute what it does, or is refused."""

from itertools import chain

import pytest
from networks import SOURCES, batch_of, every_variant, tiny_network

from seqlens.core.constants import PAD, START, UNKNOWN
from seqlens.runtime.onnx_graphs import OnnxDecoding, OnnxGraphs
from seqlens.search.beam import beam_search
from seqlens.search.ensemble import Ensemble
from seqlens.search.stepping import Stepping

onnx = pytest.importorskip("onnx")
from seqlens.exporters.onnx.graph import Unsupported  # noqa: E402
from seqlens.exporters.onnx.network import build_graphs  # noqa: E402

BANNED = (PAD, UNKNOWN, START)
LIMITS = [9, 2, 4, 5]
EDITS = {"output": "edits", "decoder": "plain", "tie_embeddings": "none"}
PROMISED = {
    "auto": ("lstm", {"encoder.layers": 2, "encoder.shortcuts": True, "attention": {"heads": 2, "projections": True}}),
    "lstm": ("lstm", {}),
    "luong": ("luong", {}),
    "transformer": ("transformer", {}),
    "classifier": ("classifier", {}),
    "pointer-generator": ("lstm", {"output": "pointer-generator"}),
    "edits": ("lstm", EDITS),
    "edits-without-copies": ("lstm", EDITS | {"output": {"kind": "edits", "copy_action": False}}),
    "relative": ("lstm", {"attention.weighting": "relative"}),
    "backwards": ("lstm", {"encoder.bidirectional": False, "encoder.reverse": True, "encoder.learned_start": True}),
}


def graphs_of(networks, folder):
    for name, content in build_graphs(networks, BANNED, is_int8=False).items():
        (folder / name).write_bytes(content)
    for file in folder.glob("*.onnx"):
        onnx.checker.check_model(file, full_check=True)
    return OnnxGraphs(folder, threads=1)


def check_same_search(model, graphs, sources=SOURCES):
    limits = LIMITS[: len(sources)]
    for beam in (1, 3):
        options = {"beam": beam, "nbest": beam, "length_penalty": 1.0, "banned": BANNED}
        expected = beam_search(Stepping(model, batch_of(sources)), limits, **options)
        check_same(expected, beam_search(OnnxDecoding(graphs, sources), limits, **options))
        if beam == 1:
            check_same(expected, graphs.greedy_search(sources, limits, length_penalty=1.0))


def check_same(expected, found):
    for ours, theirs in zip(chain(*expected), chain(*found), strict=True):
        assert (theirs.tokens, theirs.source_positions) == (ours.tokens, ours.source_positions)
        assert theirs.truncated == ours.truncated
        numbers = [[each.score, each.log_prob, *each.token_log_probs] for each in (ours, theirs)]
        assert numbers[1] == pytest.approx(numbers[0], abs=1e-3)


@every_variant
def test_a_network_is_refused_or_searched_alike(variant, tmp_path):
    network = tiny_network(*variant)
    try:
        graphs = graphs_of([network], tmp_path)
    except Unsupported as part:
        assert str(part)
        return
    check_same_search(network, graphs)


@pytest.mark.parametrize("name", PROMISED)
def test_the_promised_networks_have_graphs_for_any_batch_and_length(name, tmp_path):
    network = tiny_network(*PROMISED[name])
    graphs = graphs_of([network], tmp_path)
    check_same_search(network, graphs)
    check_same_search(network, graphs, [[4, 5, 6, 6] * 20 + [3]])
    check_same_search(network, graphs, [[3]])


@pytest.mark.parametrize("name", ["pointer-generator", "edits"])
def test_a_token_beyond_the_vocabulary_is_copied_alike(name, tmp_path):
    network = tiny_network(*PROMISED[name])
    check_same_search(network, graphs_of([network], tmp_path), [[4, 8, 5, 8, 11, 3], [7, 3]])


@pytest.mark.parametrize("names", [("lstm", "transformer"), ("edits", "pointer-generator")])
def test_an_ensemble_is_searched_alike(names, tmp_path):
    networks = [tiny_network(*PROMISED[name]) for name in names]
    check_same_search(Ensemble(networks), graphs_of(networks, tmp_path))
