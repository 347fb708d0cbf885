"""Learning from related pairs besides the main data."""

import json

import pytest
from helpers import SMALL, described, reversal_pairs, set_flags, write_pairs

import seqlens
from seqlens import SeqlensError
from seqlens.data.readers import ReadOptions
from seqlens.data.task_spec import TaskSpec
from seqlens.training.config import TrainingConfig
from seqlens.workflows.train.data import read_train_data, with_related
from seqlens.workflows.train.related import list_related

PAIRS = reversal_pairs(800)
# Both reverse their words, but each ends them in its own way.
MAIN = [(source, target + "X") for source, target in PAIRS[:40]]
TEST = [(source, target + "X") for source, target in PAIRS[40:140]]
RELATED = [(source, target + "Y") for source, target in PAIRS[140:]]


def train(out, **options):
    options = {"steps": 300, "preset": "lstm", "settings": SMALL, "report": False, "device": "cpu"} | options
    return seqlens.train(MAIN, out=out, **options)


def test_related_pairs_teach_the_rule_but_not_their_own_ending(tmp_path):
    model = train(tmp_path / "both", also=RELATED)
    alone = train(tmp_path / "alone")
    assert seqlens.load(model.path).evaluate(TEST)["accuracy"] > alone.evaluate(TEST)["accuracy"] + 30
    main, related = model.validation["by_file"]
    assert (main["examples"], related["examples"]) == (4, 66)
    assert main["accuracy"] == model.validation["accuracy"] and related["accuracy"] > 50
    assert (model.path / "held-out.jsonl").read_text() == (alone.path / "held-out.jsonl").read_text()

    tuned = train(tmp_path / "tuned", init=model.path, steps=1, preset="auto", settings={})
    assert described(tuned).tokenizers.features == described(model).tokenizers.features


def test_the_main_data_gets_its_share_and_its_validation_pairs_are_not_learned():
    data = read_train_data(MAIN, TEST, ReadOptions(), "", TaskSpec())
    data = with_related(data, [RELATED + TEST], ReadOptions(), tagged=True)
    epoch = list(data.epoch(TrainingConfig(main_share=0.25), with_held_out=False))
    assert sum(example.features is None for example in epoch) / len(epoch) == pytest.approx(0.25, abs=0.03)
    assert {example.source for example in epoch}.isdisjoint(source for source, _ in TEST)


def test_the_command_prints_a_score_for_each_file_and_resumes_only_with_the_same(cli, tmp_path):
    files = [
        write_pairs(tmp_path / name, [(*pair, "N;PL") for pair in pairs[:50]] + [(*pairs[0], "N;SG")])
        for name, pairs in {"main.tsv": MAIN, "one.tsv": RELATED, "two.tsv": RELATED[100:]}.items()
    ]
    command = ["train", files[0], "--out", tmp_path / "model", "--steps", 2, "--no-report", *set_flags(SMALL)]
    status, output, _ = cli(*command, "--also", *files[1:])
    assert status == 0 and all(f"{file.name}, " in output for file in files)
    assert len(json.loads((tmp_path / "model" / "tokenizers.json").read_text())["features"]) == 5
    assert cli(*command, "--also", *files[1:], "--resume")[0] == 0
    assert "is not what" in cli(*command, "--also", files[1], "--resume")[2]
    assert "given twice" in cli(*command, "--also", files[0], "--overwrite")[2]


def test_related_data_takes_the_form_of_the_main_data():
    assert list_related("a.tsv", "main.tsv") == ["a.tsv"]
    assert list_related(["a.tsv", "b.tsv"], ["main.tsv"]) == ["a.tsv", "b.tsv"]
    assert list_related(["a.en", "a.fr"], ["main.en", "main.fr"]) == [["a.en", "a.fr"]]
    assert list_related(RELATED, MAIN) == [RELATED]
    assert list_related([RELATED, TEST], MAIN) == [RELATED, TEST]
    with pytest.raises(SeqlensError, match="in twos"):
        list_related(["a.tsv"], ["main.en", "main.fr"])
