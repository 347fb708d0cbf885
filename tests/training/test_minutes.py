"""A budget in minutes, on a clock that only steps and decoding move."""

import json
import logging
import os
import signal

import pytest
from helpers import SMALL, FakeClock, reversal_pairs

import seqlens
from seqlens.core import deadline
from seqlens.inference.predictor import NeuralPredictor
from seqlens.training import trainer, validation
from seqlens.training.updater import Updater
from seqlens.workflows.train import closing, run

PAIRS = reversal_pairs(700)
STEP_SECONDS = 4


@pytest.fixture
def clock(monkeypatch):
    clock = FakeClock()
    clock.seconds_per_input = 0.1
    clock.stop_at_step = None
    update = Updater.update
    search = NeuralPredictor.search

    def slow_update(self, batches, step, *rest):
        clock.now += STEP_SECONDS
        if step == clock.stop_at_step:
            os.kill(os.getpid(), signal.SIGINT)
        return update(self, batches, step, *rest)

    def slow_search(self, examples, options):
        clock.now += clock.seconds_per_input * len(examples)
        return search(self, examples, options)

    for module in (deadline, trainer, validation, closing, run):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(Updater, "update", slow_update)
    monkeypatch.setattr(NeuralPredictor, "search", slow_search)
    return clock


def train(out, started=0.0, **options):
    options = {"preset": "lstm", "settings": SMALL, "report": False, "device": "cpu"} | options
    return seqlens.train(PAIRS[:100], valid=PAIRS[100:], out=out, started=started, **options)


def sample_sizes(out):
    return [json.loads(line)["valid_inputs"] for line in (out / "metrics.jsonl").read_text().splitlines()]


def test_a_validation_set_that_is_too_slow_is_sampled_and_the_user_is_told(tmp_path, clock, caplog):
    model = train(tmp_path, minutes=1)
    assert 54 < clock.now <= 63
    (size,) = set(sample_sizes(tmp_path))
    assert 8 <= size < 25
    assert 50 < model.validation["examples"] < 600
    assert f"a random {model.validation['examples']} of the 600 validation inputs" in caplog.text


def test_a_validation_set_that_fits_is_scored_whole(tmp_path, clock, caplog):
    clock.seconds_per_input = 0.002
    model = train(tmp_path, minutes=1)
    assert 54 < clock.now <= 60
    assert set(sample_sizes(tmp_path)) == {600}
    # Training takes each confidence from a fit that left its output out.
    differing = {key: model.validation[key] for key in ("perplexity", "calibration_error", "auroc", "coverage")}
    assert model.validation == model.evaluate(PAIRS[100:]) | differing
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING and "random" in record.message]


def test_a_budget_in_steps_scores_everything_however_slow(tmp_path, clock):
    assert train(tmp_path, steps=2).validation["examples"] == 600
    assert sample_sizes(tmp_path) == [600]


def test_a_resumed_run_keeps_its_sample_and_ends_on_time(tmp_path, clock):
    clock.stop_at_step = 6
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, minutes=1)
    before = sample_sizes(tmp_path)
    clock.seconds_per_input = 0.05
    train(tmp_path, started=clock.now, resume=True)
    after = sample_sizes(tmp_path)
    assert len(after) > len(before) > 0
    assert len(set(after)) == 1
    assert 54 < clock.now <= 63


def test_a_start_that_uses_up_most_of_the_budget_is_named(tmp_path, clock, caplog):
    clock.now = 50
    train(tmp_path, minutes=1)
    assert "took 50 of the budget's 60 seconds" in caplog.text
