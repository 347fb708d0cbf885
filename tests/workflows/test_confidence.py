"""Confidence as users meet it: in the folder, in `predict`, in `evaluate` and in the report."""

import csv
import json
import shutil

import pytest
from helpers import SMALL, reversal_pairs, write_pairs

import seqlens
from seqlens import SeqlensError

NEW_PAIRS = reversal_pairs(900)[600:]
SOURCES = [source for source, _ in NEW_PAIRS]


@pytest.fixture(scope="module")
def shaky(pairs_file, tmp_path_factory):
    """A model that is right on a part of the words."""
    out = tmp_path_factory.mktemp("models") / "shaky"
    valid = reversal_pairs(1200)[900:]
    return seqlens.train(pairs_file, valid=valid, out=out, preset="lstm", settings=SMALL, steps=60)


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_training_calibrates_the_confidence_for_new_inputs(shaky):
    pairs = reversal_pairs(2700)[1200:]  # with a few hundred, chance alone gives a calibration error near 0.1
    scores = seqlens.load(shaky.path).evaluate(pairs)
    assert 10 < scores["accuracy"] < 90
    assert scores["calibration_error"] < 0.1 and scores["auroc"] > 0.75
    assert scores["coverage"][0] == {
        "min_confidence": 0,
        "answered": 100,
        "accuracy": pytest.approx(scores["accuracy"]),
    }
    assert scores == shaky.evaluate(pairs)
    assert shaky.evaluate(pairs, beam=1)["calibration_error"] < 0.12
    assert "Which outputs to trust" in shaky.report.read_text()


@pytest.mark.parametrize("length_penalty", [0, 1, 3])
def test_asking_for_a_confidence_changes_no_output(shaky, length_penalty):
    predictions = shaky.search(SOURCES, length_penalty=length_penalty)
    assert [prediction.text for prediction in predictions] == shaky.predict(SOURCES, length_penalty=length_penalty)
    assert all(len(prediction.candidates) == 1 and 0 < prediction.confidence < 1 for prediction in predictions)


def test_an_input_far_longer_than_those_in_training_is_doubted(trained):
    usual, long = trained.search(["abcde", "abcdefghabcdefgh"])
    assert long.confidence < 0.1 and usual.confidence > 0.8


def test_unsure_outputs_go_to_the_review_file(shaky, cli, tmp_path):
    (tmp_path / "inputs").write_text("\n".join(["", *SOURCES[:40]]) + "\n")
    predictions = shaky.search(SOURCES[:40], nbest=5)
    unsure = [line for line, prediction in enumerate(predictions, 2) if prediction.confidence < 0.5]
    wanted = ["" if prediction.confidence < 0.5 else prediction.text for prediction in predictions]
    assert 0 < len(unsure) < 40

    command = ["predict", shaky.path, tmp_path / "inputs", "--min-confidence", 0.5]
    status, output, _ = cli(*command, "--review", tmp_path / "review.tsv")
    assert (status, output.splitlines()) == (0, ["", *wanted])
    rows = rows_of(tmp_path / "review.tsv")
    assert [int(row["line"]) for row in rows] == unsure
    first = predictions[unsure[0] - 2]
    assert [rows[0][f"candidate_{rank}"] for rank in range(1, 6)] == [candidate.text for candidate in first.candidates]

    records = [json.loads(line) for line in cli(*command, "--json")[1].splitlines()[1:]]
    assert [record["text"] for record in records] == wanted
    assert [record.get("withheld", False) for record in records] == [record["confidence"] < 0.5 for record in records]
    assert shaky.predict(SOURCES[:40], min_confidence=0.5) == wanted


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min-confidence", "90"], "between 0 and 1"),
        (["--min-confidence", "nan"], "between 0 and 1"),
        (["--review", "r.tsv"], "--min-confidence 0.9"),
        (["--min-confidence", "0.5", "--review", "inputs"], "is an input file"),
        (["--min-confidence", "0.5", "--review", "a", "--out", "a"], "the same file"),
        (["--min-confidence", "0.5", "--review", "."], "folder"),
    ],
)
def test_bad_options_of_a_review_are_refused(flags, message, trained, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inputs").write_text("abc\n")
    status, output, errors = cli("predict", trained.path, "inputs", *flags)
    assert (status, output) == (1, "") and message in errors


def test_evaluate_writes_a_row_for_each_example(trained, cli, tmp_path):
    pairs = [("abcd", "DCBA"), ("abcd", "DCB"), ("hgf", "=FGH")]
    data = write_pairs(tmp_path / "test.tsv", pairs)
    assert cli("evaluate", trained.path, data, "--out", tmp_path / "rows.tsv")[0] == 0
    rows = rows_of(tmp_path / "rows.tsv")
    shown = [[row[name] for name in ("line", "output", "reference", "edits")] for row in rows]
    assert shown == [["1", "DCBA", "DCBA", "0"], ["2", "DCBA", "DCB", "1"], ["3", "FGH", "'=FGH", "1"]]
    assert float(rows[1]["loss"]) == pytest.approx(-trained.score(pairs)[1] / 4, abs=1e-3)
    assert len(rows[1]["token_losses"].split()) == 4
    with pytest.raises(SeqlensError, match="is an input file"):
        trained.evaluate(data, out=data)


def test_a_folder_without_its_calibration_has_the_usual_one_and_a_damaged_one_is_refused(shaky, tmp_path):
    file = shutil.copytree(shaky.path, tmp_path / "copy") / "confidence.json"
    file.write_text(file.read_text().replace('"share"', '"shark"'))
    with pytest.raises(SeqlensError, match=r"confidence\.json is damaged.*shark"):
        seqlens.load(file.parent)
    file.unlink()
    assert seqlens.load(file.parent).evaluate(NEW_PAIRS)["auroc"] > 0.7


def test_a_model_without_its_ngrams_still_answers(shaky, tmp_path, caplog):
    file = shutil.copytree(shaky.path, tmp_path / "copy") / "ngrams.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + b"\xff" * 4)
    with pytest.raises(SeqlensError, match=r"ngrams.safetensors is damaged.*or remove it"):
        seqlens.load(file.parent)
    file.unlink()
    assert seqlens.load(file.parent).predict(SOURCES) == shaky.predict(SOURCES)
    assert "the confidences are not calibrated" in caplog.text
