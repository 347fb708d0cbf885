"""Training an ensemble in one folder."""

import json
import math
import os
import shutil
import signal

import psutil
import pytest
import torch
from helpers import SMALL, reversal_pairs
from safetensors.torch import load_file

import seqlens
from seqlens import SeqlensError
from seqlens.core.torch_state import thread_count
from seqlens.training.updater import Updater
from seqlens.workflows.train.run import take_turns

PAIRS = reversal_pairs(200)
SOURCES = [source for source, _ in PAIRS[:20]]


def train(out, settings=None, **options):
    options = {"steps": 20, "ensemble": 3, "preset": "lstm", "report": False, "device": "cpu"} | options
    return seqlens.train(PAIRS, out=out, settings=SMALL | (settings or {}), **options)


def member_folders(path):
    return [path, *sorted((path / "members").iterdir())]


def same_weights(first, second):
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (first, second))
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def same_members(first, second):
    pairs = zip(member_folders(first), member_folders(second), strict=True)
    return all(same_weights(*pair) for pair in pairs)


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    return train(tmp_path_factory.mktemp("ensemble") / "model", report=True)


@pytest.fixture
def copy(ensemble, tmp_path):
    return shutil.copytree(ensemble.path, tmp_path / "copy")


def test_each_member_is_the_run_of_its_seed(ensemble, tmp_path):
    assert same_weights(train(tmp_path, ensemble=None, seed=3).path, ensemble.path / "members" / "3")


def test_the_folder_is_one_model_that_averages_its_members(ensemble, tmp_path):
    loaded = seqlens.load(ensemble.path)
    assert loaded.predict(SOURCES) == ensemble.predict(SOURCES)
    members = [train(tmp_path, ensemble=None), *map(seqlens.load, member_folders(ensemble.path)[1:])]
    example = loaded.read(PAIRS[:1], None)
    by_member = [member.predictor.token_log_probs(example)[0] for member in members]
    expected = sum(math.log(sum(map(math.exp, token)) / 3) for token in zip(*by_member, strict=True))
    assert loaded.score(PAIRS[:1]) == [pytest.approx(expected, abs=1e-4)]
    assert loaded.embed(SOURCES).shape[1] == 3 * members[0].embed(SOURCES).shape[1]
    assert len(loaded.generate(2, text="abc", seed=1)) == 2


def test_the_report_says_whose_attention_it_shows(ensemble):
    assert "those of the first" in ensemble.report.read_text()
    assert seqlens.explain(ensemble, PAIRS[:30], held_out=4, interventions=["remove cross.0.0"]).heads


def test_members_that_train_side_by_side_are_the_same_and_leave_no_process(ensemble, tmp_path, caplog):
    before = psutil.Process().children()
    with thread_count(2), caplog.at_level("INFO", "seqlens"):
        train(tmp_path)
        assert torch.get_num_threads() == 2
    assert "2 at a time" in caplog.text and "Network 2: 20 steps" in caplog.text
    assert same_members(tmp_path, ensemble.path)
    assert psutil.Process().children() == before


def test_a_stopped_ensemble_can_be_used_and_resumes_exactly(ensemble, tmp_path, monkeypatch, caplog):
    update = Updater.update

    def stop_the_second(self, batches, step, *rest):
        if self._config.seed == 2 and step == 7:
            os.kill(os.getpid(), signal.SIGINT)
        return update(self, batches, step, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Updater, "update", stop_the_second)
        train(tmp_path)
    assert len(seqlens.load(tmp_path).predictor.networks) == 2
    assert "only 2 of its 3 networks" in caplog.text
    train(tmp_path, resume=True, ensemble=None)
    assert same_members(tmp_path, ensemble.path)


def test_a_larger_budget_trains_every_member_further(copy):
    train(copy, resume=True, steps=25)
    for folder in member_folders(copy):
        assert json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])["step"] == 25


@pytest.mark.parametrize("lost", ["members/3/config.json", "members/2/model.safetensors"])
def test_an_ensemble_that_lacks_a_member_is_refused(copy, lost):
    (copy / lost).unlink()
    with pytest.raises(SeqlensError, match=f"{lost} is missing"):
        seqlens.load(copy)


def test_overwriting_removes_the_members(copy):
    train(copy, overwrite=True, ensemble=None, steps=1)
    assert not (copy / "members").exists()


def test_fine_tuning_starts_each_member_from_its_own(ensemble, tmp_path):
    settings = {"training.learning_rate": 1e-12, "training.weight_decay": 0}
    tuned = seqlens.train(PAIRS, out=tmp_path, init=ensemble.path, steps=1, settings=settings, report=False)
    assert tuned.score(PAIRS[:5]) == pytest.approx(ensemble.score(PAIRS[:5]), abs=1e-3)


def test_later_members_learn_the_held_out_pairs_but_are_not_scored(ensemble, tmp_path, caplog):
    model = train(tmp_path / "all", {"training.learn_held_out": True, "training.remember": True})
    of_the_first = model.info.history[-1]["valid_loss"]
    assert model.validation["perplexity"] == pytest.approx(math.exp(of_the_first), rel=1e-3)
    assert model.validation["accuracy"] < 50
    assert not same_weights(model.path / "members" / "2", ensemble.path / "members" / "2")
    assert "too high" not in caplog.text
    assert seqlens.load(model.path).evaluate(model.path / "held-out.jsonl")["accuracy"] == 100
    assert "the scores are too high" in caplog.text


def test_validation_data_of_the_user_is_never_learned(tmp_path):
    valid = reversal_pairs(220)[200:]
    asked = train(tmp_path / "asked", {"training.learn_held_out": True}, valid=valid, ensemble=2, steps=3)
    assert same_members(asked.path, train(tmp_path / "plain", valid=valid, ensemble=2, steps=3).path)


def test_a_limit_on_passes_ends_every_member_early_until_the_run_gets_a_new_budget(tmp_path):
    def epochs():
        logs = [(folder / "metrics.jsonl").read_text() for folder in member_folders(tmp_path)]
        return [json.loads(log.splitlines()[-1])["epoch"] for log in logs]

    with thread_count(1):
        model = train(tmp_path, {"training.max_epochs": 2}, steps=None, minutes=30, ensemble=2)
        assert epochs() == [2, 2]
        assert model.info.record.ended_early
        seqlens.train(PAIRS, out=tmp_path, resume=True, epochs=3, report=False, device="cpu")
    assert epochs() == [3, 3]
    assert json.loads((tmp_path / "config.json").read_bytes())["training"]["max_epochs"] is None


def test_turns_share_what_is_left_of_the_minutes(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 106.0)
    assert [turn.seconds for turn in take_turns(3, minutes=1, started=100)] == [24, 18, 18]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ensemble": 0}, "`ensemble` cannot be 0"),
        ({"settings": {"training.restarts": 2}}, "Give only one"),
        ({"preset": "phrase-based"}, "is for neural models"),
    ],
)
def test_impossible_ensembles_are_refused(tmp_path, options, message):
    with pytest.raises(SeqlensError, match=message):
        train(tmp_path, **options)


def test_a_comparison_counts_the_weights_of_all_members(ensemble):
    (compared,) = seqlens.compare([ensemble], PAIRS[:4], limit=1).summary["models"]
    assert compared["megabytes"] == pytest.approx(4 * compared["parameters"] / 1e6, rel=0.1)
