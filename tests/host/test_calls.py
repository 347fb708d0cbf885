"""Calls as ordinary programs make them: with NumPy's numbers, inside torch's modes, and with no flags to go by."""

import ast
import json
import pickle
import re
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from compatibility.store import FOLDERS
from helpers import ROOT, SMALL, examples_of, reversal_pairs, set_flags

import seqlens
from seqlens import SeqlensError
from seqlens.core.errors import Interrupted

WORDS = ["abc", "hgfe"]
PAIRS = reversal_pairs(60)
MODES = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "default device": lambda: torch.device("meta"),
}


def train(out, settings=(), **arguments):
    arguments = {"steps": 3, "report": False} | arguments
    return seqlens.train(PAIRS, out=out, preset="lstm", settings=SMALL | dict(settings), device="cpu", **arguments)


def test_numpy_scalars_are_numbers(trained, tmp_path):
    two = np.int64(2)
    assert trained.search(WORDS, beam=two, nbest=two, length_penalty=np.float32(0.5), batch_size=two) == trained.search(
        WORDS, beam=2, nbest=2, length_penalty=0.5, batch_size=2
    )
    assert trained.generate(two, text="abc", top_k=two, seed=two) == trained.generate(2, text="abc", top_k=2, seed=2)
    json.dumps(seqlens.explain(trained, PAIRS, limit=np.int64(8), held_out=two).summary)
    json.dumps(seqlens.compare([trained], PAIRS, beam=two, limit=np.int64(8)).summary)

    numpy = train(tmp_path / "numpy", {"model.dropout": np.float32(0.25)}, steps=two, seed=two)
    python = train(tmp_path / "python", {"model.dropout": 0.25}, steps=2, seed=2)
    assert (numpy.path / "config.json").read_text() == (python.path / "config.json").read_text()


def test_an_array_of_strings_is_a_list_of_inputs(trained):
    assert trained.predict(np.array(WORDS)) == trained.predict(WORDS)


@pytest.mark.parametrize("beam", [2.5, "2"])
def test_a_beam_that_is_no_whole_number_is_named(beam, trained):
    with pytest.raises(SeqlensError, match="`beam` must be a whole number"):
        trained.predict(WORDS, beam=beam)


@pytest.mark.parametrize("mode", MODES)
def test_training_inside_a_mode_gives_the_usual_weights(mode, tmp_path):
    with MODES[mode]():
        inside = train(tmp_path / "inside", report=True)
    usual = train(tmp_path / "usual")
    assert (inside.path / "model.safetensors").read_bytes() == (usual.path / "model.safetensors").read_bytes()


@pytest.mark.parametrize("mode", MODES)
def test_loading_predicting_and_explaining_inside_a_mode_give_the_usual_results(mode, trained):
    def use():
        model = seqlens.load(trained.path, device="cpu")
        heads = seqlens.explain(model, PAIRS, limit=16, held_out=4).summary["heads"]
        return model.search(WORDS), model.embed(WORDS).tolist(), heads

    with MODES[mode]():
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
        inside = use()
        assert (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")) == modes
    assert inside == use()


def test_figures_are_drawn_under_autocast(tmp_path):
    model = seqlens.load(FOLDERS / "1-vae", device="cpu")
    texts = [example.source for example in examples_of(model)]
    with MODES["autocast"]():
        seqlens.embed(model, texts).plot(tmp_path / "inside.svg")
        assert seqlens.explain(model, texts).save(tmp_path).exists()
    seqlens.embed(model, texts).plot(tmp_path / "usual.svg")
    assert (tmp_path / "inside.svg").read_text() == (tmp_path / "usual.svg").read_text()


def test_another_default_dtype_is_named_as_the_cause(tmp_path):
    torch.set_default_dtype(torch.float64)
    try:
        with pytest.raises(SeqlensError, match=r"default dtype is torch\.float64"):
            train(tmp_path)
    finally:
        torch.set_default_dtype(torch.float32)


def test_an_interruption_can_leave_a_process_pool():
    stop = Interrupted(2, "Stopped.")
    copy = pickle.loads(pickle.dumps(stop))
    assert (str(copy), copy.signal) == (str(stop), 2)


@pytest.mark.parametrize("hidden", [10**6, 10**12])
def test_a_network_too_large_for_any_memory_is_refused_and_leaves_no_folder(hidden, tmp_path):
    with pytest.raises(SeqlensError, match="too large for this machine"):
        train(tmp_path / "run", {"model.decoder.hidden": hidden})
    assert not (tmp_path / "run").exists()


def test_a_network_whose_weights_fit_but_whose_training_does_not_is_refused(trained, monkeypatch, tmp_path):
    weights = (trained.path / "model.safetensors").stat().st_size
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=15 * weights))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(total=0))
    assert seqlens.load(trained.path, device="cpu").predict(["abc"]) == ["CBA"]
    with pytest.raises(SeqlensError, match="too large for this machine"):
        train(tmp_path, {"training.optimizer": "soap"})
    assert train(tmp_path, {"training.optimizer": "adam"}).validation


def test_running_out_of_memory_in_a_search_is_a_message(trained, monkeypatch):
    monkeypatch.setattr(trained.predictor, "search", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(SeqlensError, match="not enough memory"):
        trained.predict(WORDS)


def test_one_mistake_is_named_as_its_reader_would_type_it(trained, pairs_file, cli):
    with pytest.raises(SeqlensError, match=r"Add `resume=True` to go on .* or choose another `out`\."):
        seqlens.train(pairs_file, out=trained.path)
    status, _, error = cli("train", pairs_file, "--out", trained.path, *set_flags(SMALL))
    assert status == 1
    assert re.search(r"Add --resume to go on .* or choose another --out\.", error)


def spelled_flags(tree):
    """The strings of a module that spell a flag, apart from docstrings and the first argument of `by_interface`."""
    allowed = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            allowed.add(node.value)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "by_interface":
            cli_wording = node.args[0] if node.args else node.keywords[0]
            allowed.update(ast.walk(cli_wording))
    strings = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return [
        node.value for node in strings if node not in allowed and re.search(r"(^|[ (])--[a-z]|`seqlens ", node.value)
    ]


def test_no_message_of_the_library_spells_a_flag():
    package = ROOT / "src" / "seqlens"
    found = {}
    for file in package.rglob("*.py"):
        # A report is read long after the call, and names commands.
        if file.relative_to(package).parts[0] not in ("cli", "report") and file.name != "option_names.py":
            found[str(file.relative_to(package))] = spelled_flags(ast.parse(file.read_text(encoding="utf-8")))
    assert {file: flags for file, flags in found.items() if flags} == {}
