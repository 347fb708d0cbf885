"""The advice follows from the evidence, and its commands can be run."""

import json
import random
import shlex
from dataclasses import replace

import pytest
from helpers import SMALL, reversal_pairs, set_flags, write_pairs

import seqlens
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.training_record import Fit, TrainingRecord
from seqlens.report.advice import Measured, advise
from seqlens.report.outcomes import Outcome

RECORD = TrainingRecord(
    folder="my model",
    files=["pairs.tsv"],
    preset="auto",
    budget="--minutes 2",
    pairs=1000,
    seconds=120,
    epochs=10,
    ended_early=False,
    smoothing=0.1,
    fit=Fit(0.5, 0.55, 8, 8),
    max_extra=5,
    attention="soft",
    copies=False,
    reads_text=True,
)


def measured(output, reference, confidence=0.5, beyond_limit=0, needs_copying=False, source_tokens=5):
    prediction = Prediction([Candidate(output, -1, -1, list(output), [], None, False)], confidence=confidence)
    outcome = Outcome(Example("input"), [reference], prediction, "characters")
    return Measured(outcome, source_tokens, len(reference), beyond_limit, needs_copying)


USUAL = [measured("abcde", "abcde", 0.9)] * 70 + [measured("abcde", "abcdf")] * 30


def needs(record, outputs=USUAL):
    return [advice.need for advice in advise(record, outputs)]


@pytest.mark.parametrize(
    ("train_loss", "valid_loss", "epochs", "wanted"),
    [
        (0.5, 0.55, 10, ["more time"]),
        (0.15, 0.5, 10, ["more data"]),
        (0.15, 0.5, 1, ["more time"]),
        (0.35, 0.5, 10, ["more time"]),
        (0.35, 0.5, 40, ["more data"]),
        (2.4, 3.3, 10, ["more data"]),
        (0.5, 0.52, 300, ["cleaner data"]),
        (0.6, 0.3, 10, ["cleaner data", "more time"]),
    ],
)
def test_the_losses_decide_between_time_and_data(train_loss, valid_loss, epochs, wanted):
    assert needs(replace(RECORD, fit=Fit(train_loss, valid_loss, 8, 8), epochs=epochs)) == wanted


def test_a_run_that_left_minutes_unused_is_not_told_to_take_more():
    assert needs(replace(RECORD, ended_early=True, epochs=120)) == ["cleaner data"]


def test_generated_pairs_never_run_out_and_a_perfect_model_needs_nothing():
    assert needs(replace(RECORD, pairs=0, fit=Fit(0.15, 0.5))) == ["more time"]
    assert needs(RECORD, USUAL[:70]) == []


def test_sure_outputs_far_from_their_references_point_to_the_data():
    advice, _ = advise(RECORD, USUAL + [measured("abcde", "vwxyz", 0.99)] * 3)
    assert advice.command == "seqlens audit pairs.tsv --out audit"
    assert needs(RECORD, USUAL + [measured("abcde", "vwxyz", 0.01)] * 3) == ["more time"]


def test_long_targets_count_only_if_they_have_more_errors_for_each_token():
    assert needs(RECORD, USUAL + [measured("a" * 30, "a" * 29 + "b")] * 30) == ["more time"]
    (advice,) = advise(RECORD, [measured("a" * 8, "a" * 20, beyond_limit=2)] * 30)
    assert "targets of up to 8 tokens" in advice.evidence
    assert advice.command.endswith("--also longer-pairs.tsv --set search.max_extra=9")


def test_long_inputs_call_for_relative_attention_unless_the_model_has_it():
    outputs = [measured("a" * 8, "a" * 20, source_tokens=20)] * 30
    (advice,) = advise(replace(RECORD, preset="transformer"), outputs)
    cure = "--set model.attention.weighting=relative"
    assert advice.command == f"seqlens train pairs.tsv --out 'my model-2' {cure} --minutes 2"
    assert needs(replace(RECORD, attention="relative"), outputs) == ["more data"]


def test_a_missing_mechanism_is_named():
    advice, _ = advise(replace(RECORD, attention=None, preset="sutskever"), USUAL)
    assert advice.need == "another mechanism" and "--preset" not in advice.command
    advice, _ = advise(RECORD, USUAL + [measured("abcde", "abcdé", needs_copying=True)] * 10)
    assert "--preset pointer-generator" in advice.command


def test_a_run_that_is_short_of_time_or_of_data_is_told_so(pairs_file, tmp_path):
    arguments = {"valid": reversal_pairs(800)[600:], "preset": "lstm", "settings": SMALL}
    for data, steps, need in [(pairs_file, 20, "more time"), (reversal_pairs(25), 100, "more data")]:
        model = seqlens.train(data, out=tmp_path / need, steps=steps, **arguments)
        summary = json.loads(model.report.with_name("summary.json").read_text(encoding="utf-8"))
        assert [advice["need"] for advice in summary["advice"]] == [need]
        assert summary["advice"][0]["command"] in summary["findings"][1] + summary["findings"][2]


def test_the_cure_that_the_report_names_reverses_longer_words(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance = random.Random(0)
    long = [(word, word[::-1].upper()) for word in ("".join(chance.choices("abcdefgh", k=12)) for _ in range(50))]
    write_pairs(tmp_path / "short.tsv", reversal_pairs(600))
    assert cli("train", "short.tsv", "--out", "model", "--steps", 200, "--no-report", *set_flags(SMALL))[0] == 0
    summary = seqlens.explain("model", long, held_out=0).summary
    assert summary["scores"]["accuracy"] < 50

    assert cli(*shlex.split(summary["advice"][0]["command"])[1:], "--no-report", *set_flags(SMALL))[0] == 0
    assert seqlens.load("model-2").evaluate(long)["accuracy"] >= 90
