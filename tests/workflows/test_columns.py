"""What `train` says of the columns that it chose, and what its model remembers of them."""

import json

import pytest
from helpers import SMALL, reversal_pairs

import seqlens
from seqlens import ReadOptions
from seqlens.data.readers import Columns

PAIRS = reversal_pairs(60)
QUICK = {"preset": "lstm", "settings": SMALL, "steps": 2, "device": "cpu", "report": False}


def tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def log(caplog):
    caplog.set_level("INFO", logger="seqlens")
    return caplog


def test_a_guess_shows_the_first_pair(write, tmp_path, log):
    path = write(tsv((source, ["V;PST", "N;PL"][n % 2], target) for n, (source, target) in enumerate(PAIRS)))
    model = seqlens.train(path, out=tmp_path / "model", **QUICK)
    source, target = PAIRS[0]
    assert f'line 1: source "{source}", features "V;PST", target "{target}"' in log.text
    assert seqlens.load(model.path).columns == Columns(1, 3, 2)


def test_a_model_of_two_texts_finds_them_in_a_wider_table(write, tmp_path, log):
    model = seqlens.train(write(tsv(PAIRS)), out=tmp_path / "model", **QUICK)
    assert "First pair" not in log.text
    wider = write(tsv((n, source, 0.5 + n, target) for n, (source, target) in enumerate(PAIRS)), "wider.tsv")
    examples = seqlens.load(model.path).read(wider, None)
    assert [(example.source, example.target) for example in examples] == PAIRS


def test_resuming_and_fine_tuning_read_the_columns_of_the_model(write, tmp_path):
    path = write(tsv((source, target, ["V;PST", "N;PL"][n % 2]) for n, (source, target) in enumerate(PAIRS)))
    first = seqlens.train(path, out=tmp_path / "first", reading=ReadOptions(source=2, target=1), **QUICK)
    resumed = seqlens.train(path, out=first.path, resume=True, **QUICK | {"steps": 3})
    tuned = seqlens.train(path, out=tmp_path / "tuned", init=first.path, steps=2, device="cpu", report=False)
    assert resumed.columns == tuned.columns == Columns(2, 1)


def test_empty_targets_are_learned_remembered_and_counted(write, tmp_path, cli):
    fillers = [(f"z{source}", "") for source, _ in PAIRS]
    path = write(tsv([*((source, "a") for source, _ in PAIRS), *fillers]))
    reading = ReadOptions(keep_empty=True)
    model = seqlens.train(path, out=tmp_path / "model", reading=reading, **QUICK | {"steps": 80})

    test = write(tsv([(PAIRS[0][0], "a"), *fillers[:3]]), "test.tsv")
    scores = json.loads(cli("evaluate", model.path, test, "--json")[1])
    assert (scores["examples"], scores["accuracy"]) == (4, 100)
    assert json.loads(cli("evaluate", model.path, test, "--json", "--no-keep-empty")[1])["examples"] == 1
    _, output, errors = cli("predict", model.path, write(f"{fillers[0][0]}\n{PAIRS[0][0]}\n", "inputs.txt"))
    assert output == "\na\n"
    assert "empty" not in errors
