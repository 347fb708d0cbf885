"""What users stored with any release still opens, and gives what it gave then."""

import json
import shutil

import pytest
from compatibility import store
from compatibility.store import EXPORTS, FOLDERS, HERE, RESUMED, WORDS

import seqlens


def names_in(folder, pattern="*"):
    return sorted(path.name for path in folder.glob(pattern))


def stored(file):
    return json.loads(file.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", names_in(FOLDERS))
def test_a_stored_model_still_gives_its_answers(name):
    model = seqlens.load(FOLDERS / name, device="cpu")
    inputs = store.inputs_of(model.path)
    assert store.answers(model, inputs) == [
        [[text, pytest.approx(value, abs=1e-3)] for text, value in each] for each in stored(model.path / "answers.json")
    ]
    if not name.startswith("1-"):  # that format has no calibrated confidence
        assert store.confidences(model, inputs) == pytest.approx(stored(model.path / "confidences.json"), abs=1e-3)


@pytest.mark.parametrize("name", [name for name in names_in(FOLDERS) if (FOLDERS / name / "checkpoint").exists()])
def test_a_stored_checkpoint_goes_on(name, tmp_path, monkeypatch):
    monkeypatch.chdir(HERE)  # where a fine-tuned model finds its base
    folder = shutil.copytree(FOLDERS / name, tmp_path / "run")
    before = seqlens.load(folder).info.history[-1]
    steps = before["step"] + 30
    model = seqlens.train(RESUMED[name.partition("-")[2]], out=folder, resume=True, steps=steps, report=False)
    *_, last_stored, after = model.info.history
    assert (last_stored, after["step"]) == (before, steps)
    assert after["valid_loss"] < before["valid_loss"]


@pytest.mark.parametrize("name", names_in(FOLDERS, "*-snapshots"))
def test_stored_snapshots_still_open(name):
    first, *_, last = sorted((FOLDERS / name / "snapshots").glob("*.safetensors"))
    assert seqlens.load(first).evaluate(WORDS)["perplexity"] > seqlens.load(last).evaluate(WORDS)["perplexity"]


@pytest.mark.parametrize("name", names_in(EXPORTS))
def test_a_stored_export_still_gives_its_answers(name):
    expected = stored(EXPORTS / name / "answers.json")
    inputs = [tuple(parts) for parts in expected["inputs"]]
    assert seqlens.ExportedModel(EXPORTS / name).predict(inputs) == expected["outputs"]


@pytest.mark.parametrize("name", names_in(HERE / "components"))
def test_stored_components_still_split_the_scores(name):
    trace = seqlens.load(FOLDERS / "1-lstm").trace(WORDS[0])
    terms = seqlens.Components.load(HERE / "components" / name).terms(trace)
    assert list(terms) == list(trace)
    for head in trace:
        assert terms[head][0, 0].any()
        assert terms[head].sum((0, 1)) + trace[head].bias == pytest.approx(trace[head].scores, abs=1e-4)
