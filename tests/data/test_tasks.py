import gzip
from collections import Counter

import pytest
import torch
from helpers import shared_data

import seqlens
from seqlens.data.corpus import GeneratedCorpus
from seqlens.data.tasks.escan import WORDS
from seqlens.workflows.folder.layout import ModelFolder

TINY = {
    "model.encoder.hidden": 8,
    "model.decoder.hidden": 8,
    "training.batch_size": 3200,
    "training.batch_tokens": 10**5,
}


@pytest.mark.parametrize(("name", "order"), [("one-to-one", list), ("reversed", reversed), ("sorted", sorted)])
def test_letters_become_their_places_in_the_alphabet(name, order):
    pairs = list(seqlens.task(name, {"vocabulary": 12, "shortest": 2, "longest": 4}).pairs(600))
    for source, target in pairs:
        assert list(map(int, target.split())) == list(order([ord(word) - 64 for word in source.split()]))
    lengths = Counter(len(source.split()) for source, _ in pairs)
    assert sorted(lengths) == [2, 3, 4] and min(lengths.values()) > 160
    assert len({word for source, _ in pairs for word in source.split()}) == 12


def test_a_vocabulary_may_be_larger_than_the_alphabet():
    words = dict(seqlens.task("one-to-one", {"vocabulary": 1000}).pieces())
    assert len(words) == len(set(words.values())) == 1000 and words["AB"] == "28"


def test_escan_has_the_90_subphrases_of_the_paper():
    task = seqlens.task("escan")
    pieces = dict(task.pieces())
    assert len(pieces) == 90
    assert [max(len(text.split()) - 1 for text in side) for side in (pieces, pieces.values())] == [5, 4]
    assert pieces["run left and jump twice ."] == "LTURN RUN JUMP JUMP ."
    pairs = list(task.pairs(300))
    assert {len(target.split()) for _, target in pairs} == set(range(10, 15))
    for source, target in pairs:
        assert " ".join(pieces[f"{each.strip()} ."] for each in source.split(".")[:-1]) == target


def test_escan_with_every_word_is_scan():
    lines = [
        gzip.decompress(shared_data(f"scan/simple.{part}.txt.gz").read_bytes()).decode() for part in ("train", "test")
    ]
    text = "".join(lines).replace("I_TURN_LEFT", "LTURN").replace("I_TURN_RIGHT", "RTURN").replace("I_", "")
    scan = {tuple(f"{side} ." for side in line[4:].split(" OUT: ")) for line in text.splitlines()}
    assert set(seqlens.task("escan", {"words": WORDS, "composed": True, "longest": 49}).pieces()) == scan


def test_the_data_command_lists_and_writes(cli, tmp_path):
    assert "words=run,walk,jump,and,left,twice" in cli("data")[1]
    flags = "data", "escan", "--count", 5, "--set", "words=look,thrice"
    assert cli(*flags, "--out", tmp_path / "a.tsv")[0] == 0
    assert (tmp_path / "a.tsv").read_text() == cli(*flags)[1] != cli(*flags, "--seed", 2)[1]
    read = list(seqlens.open_data(tmp_path / "a.tsv", seqlens.ReadOptions()))
    assert len(read) == 5 and {word for each in read for word in each.target.split()} == {"LOOK", "."}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["escann"], "Did you mean escan?"),
        (["escan", "--set", "words=run,twise"], "Did you mean twice?"),
        (["escan", "--set", "words=left,and"], "Add a verb"),
        (["escan", "--set", "words=run", "--set", "shortest=3", "--set", "longest=3"], "widen the range"),
        (["sorted", "--set", "shortest=30"], "Set both"),
        (["sorted", "--set", "vocab=3"], "Did you mean vocabulary?"),
        (["sorted", "--count", "0"], "at least 1"),
    ],
)
def test_an_impossible_task_is_refused(cli, arguments, message):
    status, output, error = cli("data", *arguments)
    assert (status, output) == (1, "") and message in error


def test_training_draws_new_pairs_and_a_short_run_is_the_start_of_a_long_one(tmp_path):
    task = seqlens.task("one-to-one", {"shortest": 1, "longest": 3})

    def weights(name, steps):
        settings = {"preset": "aed", "settings": TINY, "resume": True, "report": False, "device": "cpu"}
        return seqlens.train(task, out=tmp_path / name, steps=steps, **settings).predictor.network.state_dict()

    weights("twice", 3)
    torch.testing.assert_close(weights("twice", 6), weights("once", 6), atol=0, rtol=0)
    folder = ModelFolder(tmp_path / "once")
    assert folder.read_history()[-1]["learning_rate"] == pytest.approx(0.1 * 0.9997**5)
    corpus, lengths = GeneratedCorpus(task, folder.read_spec().tokenizers, seed=1), []
    for epoch in range(3):
        corpus.begin_epoch(epoch)
        lengths.append(corpus.source_lengths.tolist())
    assert lengths[0] == lengths[1] != lengths[2]
