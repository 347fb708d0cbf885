import json
import os
import shutil
import signal
from itertools import count

import pytest
import torch
from helpers import SMALL, described, reversal_pairs

import seqlens
from seqlens import SeqlensError
from seqlens.training import trainer
from seqlens.training.optimizers import OPTIMIZERS
from seqlens.training.updater import Updater

PAIRS = reversal_pairs(200)


def train(out, settings=None, pairs=PAIRS, **options):
    options = {"preset": "lstm", "report": False, "device": "cpu"} | options
    return seqlens.train(pairs, out=out, settings=SMALL | (settings or {}), **options)


def weights(out):
    return (out / "model.safetensors").read_bytes()


def history(out):
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


@pytest.fixture
def after_step(monkeypatch):
    """Calls `action(updater)` once, after the given step."""

    def arrange(at, action):
        update, pending = Updater.update, {at: action}

        def watched(self, batches, step, *rest):
            tokens = update(self, batches, step, *rest)
            pending.pop(step, lambda _: None)(self)
            return tokens

        monkeypatch.setattr(Updater, "update", watched)

    return arrange


def interrupt(_):
    os.kill(os.getpid(), signal.SIGINT)


def test_the_same_seed_gives_the_same_model_and_leaves_the_callers_randomness_alone(tmp_path):
    state = torch.get_rng_state()
    for name, seed in [("a", 5), ("b", 5), ("c", 6)]:
        train(tmp_path / name, steps=8, seed=seed)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    ("settings", "budget"),
    [
        *(({"training.optimizer": name}, {"steps": 45}) for name in OPTIMIZERS),
        ({"training.precision": "auto", "training.accumulate": 2, "training.copy_variants": 1}, {"epochs": 5}),
        ({"training.learning_rate": 1e-6, "training.patience": 4, "training.validate_every": 9}, {}),
    ],
    ids=str,
)
def test_stopping_and_resuming_changes_nothing(settings, budget, tmp_path, after_step):
    train(tmp_path / "whole", settings, **budget)
    after_step(23, interrupt)
    with pytest.raises(KeyboardInterrupt, match="step 23"):
        train(tmp_path / "broken", settings, **budget)
    train(tmp_path / "broken", settings, resume=True, **budget)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    for ours, theirs in zip(history(tmp_path / "broken"), history(tmp_path / "whole"), strict=True):
        assert [ours[key] for key in ("step", "epoch", "valid_loss")] == [
            theirs[key] for key in ("step", "epoch", "valid_loss")
        ]
        assert ours["train_loss"] == pytest.approx(theirs["train_loss"], rel=1e-4)


def test_without_a_budget_the_rate_halves_and_the_run_stops_when_validation_stalls(tmp_path):
    train(tmp_path, {"training.learning_rate": 1e-9, "training.validate_every": 3, "training.warmup": 0})
    rows = history(tmp_path)
    assert [row["best"] for row in rows] == [True] + [False] * 6
    assert [round(row["learning_rate"] * 1e9, 2) for row in rows] == [1, 1, 1, 0.5, 0.5, 0.25, 0.25]


def test_minutes_fit_the_schedule_to_the_clock_across_a_stop(tmp_path, monkeypatch, after_step):
    class Clock:
        ticks = count()

        def monotonic(self):
            return next(self.ticks) / 10

    clock = Clock()
    monkeypatch.setattr(trainer, "time", clock)
    after_step(150, interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, minutes=1, started=clock.monotonic())
    resumed = clock.monotonic()
    train(tmp_path, minutes=1, resume=True, started=resumed)
    rows = history(tmp_path)
    assert 58 < rows[-1]["seconds"] < 60.5
    assert 25 < clock.monotonic() - resumed < 45
    rates = [row["learning_rate"] for row in rows]
    assert rates == sorted(rates, reverse=True)
    assert rates[-1] < 0.02 * SMALL["training.learning_rate"]


def test_a_run_that_diverges_keeps_its_last_good_model(tmp_path, after_step):
    after_step(12, lambda updater: updater.network.output.bias.data.fill_(torch.nan))
    with pytest.raises(SeqlensError, match="not finite"):
        train(tmp_path, {"training.validate_every": 10}, steps=50)
    assert [row["step"] for row in history(tmp_path)] == [10]
    assert seqlens.load(tmp_path).score(PAIRS[:1])[0] < 0


def test_resuming_refuses_other_data_or_settings_and_takes_a_larger_budget(tmp_path):
    train(tmp_path, steps=5)
    before = weights(tmp_path)
    with pytest.raises(SeqlensError, match="data is not"):
        train(tmp_path, pairs=[*PAIRS[:-1], ("abc", "X")], steps=5, resume=True)
    with pytest.raises(SeqlensError, match=r"model\.dropout"):
        train(tmp_path, {"model.dropout": 0.3}, steps=5, resume=True)
    train(tmp_path, steps=5, resume=True)
    assert weights(tmp_path) == before
    train(tmp_path, steps=30, resume=True)
    assert [row["step"] for row in history(tmp_path)] == [5, 30]


def test_a_model_is_never_replaced_unasked_or_by_a_run_that_cannot_start(tmp_path):
    train(tmp_path, steps=2, report=True)
    before, own = weights(tmp_path), [tmp_path / "notes.txt", tmp_path / "checkpoint" / "mine.txt"]
    for file in own:
        file.write_text("mine")
    with pytest.raises(SeqlensError, match="overwrite=True"):
        train(tmp_path, steps=3)
    for impossible in [{"model.attention.heads": 5}, {"training.max_tokens": 1}]:
        with pytest.raises(SeqlensError):
            train(tmp_path, impossible, steps=3, overwrite=True)
    (tmp_path / "checkpoint" / "state.safetensors").unlink()
    with pytest.raises(SeqlensError, match="use `init="):
        train(tmp_path, steps=3, resume=True)
    assert weights(tmp_path) == before
    train(tmp_path, steps=3, overwrite=True, valid=tmp_path / "held-out.jsonl")
    assert weights(tmp_path) != before
    assert [file.read_text() for file in own] == ["mine", "mine"]
    assert (tmp_path / "held-out.jsonl").exists()
    assert not [file for file in (tmp_path / "report").rglob("*") if file.is_file()]


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "metrics.jsonl"])
def test_another_programs_files_are_not_overwritten(name, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(SeqlensError, match="not a seqlens model folder"):
        train(tmp_path, steps=1, overwrite=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "{}")]


def test_fine_tuning_starts_from_the_model_and_keeps_its_network(trained, tmp_path):
    tuned = seqlens.train(
        [*PAIRS, ("xyz", "ZYX")] * 2, valid=PAIRS[:50], out=tmp_path / "a", init=trained.path, steps=2, report=False
    )
    assert tuned.validation["accuracy"] > 80
    with pytest.raises(SeqlensError, match=r"model\.width"):
        seqlens.train(PAIRS, out=tmp_path / "b", init=trained.path, settings={"model.width": 8})
    with pytest.raises(SeqlensError, match="or the name or folder of a Hugging Face model"):
        seqlens.train(PAIRS, out=tmp_path / "b", init=tmp_path / "typo")


def test_fine_tuning_under_a_preset_is_gentle_makes_room_for_longer_targets_and_resumes(tmp_path):
    options, longer = {"preset": "lstm", "report": False}, [(source, target * 8) for source, target in PAIRS]
    sizes = {key: value for key, value in SMALL.items() if key.startswith("model.")}
    base = seqlens.train(PAIRS, out=tmp_path / "base", settings=sizes, steps=1, **options)
    (base.path / "config.json").write_text((base.path / "config.json").read_text().replace('t": "lstm"', 't": "auto"'))
    for steps in (1, 2):
        tuned = seqlens.train(
            longer, out=tmp_path / "tuned", init=base.path, settings=sizes, steps=steps, resume=True, **options
        )
    before, after = described(base), described(tuned)
    assert (before.provenance.preset, after.provenance.preset, len(history(tuned.path))) == ("auto", "lstm", 2)
    assert after.config.training.learning_rate == pytest.approx(before.config.training.learning_rate / 3)
    assert before.config.search.limit(7) < 48 < after.config.search.limit(7)


@pytest.mark.parametrize("preset", ["auto", "sutskever", "vae"])
def test_a_printed_preset_as_the_configuration_trains_that_preset(tmp_path, preset):
    (file := tmp_path / "preset.toml").write_text(seqlens.presets.preset_text(preset))
    pairs = PAIRS[:40]
    data, options = [source for source, _ in pairs] if preset == "vae" else pairs, {"steps": 1, "report": False}
    named = seqlens.train(data, out=tmp_path / "named", preset=preset, **options)
    printed = seqlens.train(data, out=tmp_path / "printed", config=file, **options)
    assert described(printed).config == described(named).config


def test_a_prefix_is_neither_stored_nor_counted(tmp_path):
    model = train(tmp_path, steps=1, prefix="say it: ")
    assert "say it" not in (tmp_path / "held-out.jsonl").read_text()
    assert model.validation["by_length"][-1]["max_length"] == 6
    assert seqlens.explain(model, PAIRS[:30], held_out=0).summary["scores"]["by_length"][-1]["max_length"] == 6
    with pytest.raises(SeqlensError, match="loaded already, so prefix"):
        seqlens.align(PAIRS, model=model, prefix="other: ")


def test_finished_restarts_are_not_trained_further_by_the_same_minutes(tmp_path):
    for _ in range(2):
        before = tmp_path.joinpath("metrics.jsonl").exists() and history(tmp_path)
        train(tmp_path, {"training.restarts": 2}, minutes=0.02, resume=True)
    assert history(tmp_path) == before


def test_what_has_no_effect_or_is_outdated_is_named(tmp_path, caplog):
    (tmp_path / "ctranslate2").mkdir()
    (tmp_path / "ctranslate2" / "model.bin").touch()
    model = train(tmp_path, {"model.attention.coverage": True}, preset="sutskever", steps=1)
    assert "model.attention has no effect" in caplog.text and "ctranslate2 holds an earlier model" in caplog.text
    with pytest.raises(SeqlensError, match="`samples` is for a variational"):
        model.evaluate(PAIRS, samples=5)
    with pytest.raises(SeqlensError, match=r".tokens\.target.: .labels."):
        seqlens.train(PAIRS, out=tmp_path / "other", settings="model.output=label")


def test_a_very_long_pair_is_counted_and_validation_data_is_checked_first(tmp_path, caplog):
    train(tmp_path / "a", pairs=[*PAIRS, ("ab" * 2500, "B")], valid=PAIRS[:3], steps=2)
    assert "over 1,000 tokens (first on lines 201)" in caplog.text
    assert "3 of the validation inputs are also in the training data" in caplog.text
    with pytest.raises(SeqlensError, match="line 2 has 12,000 tokens"):
        train(tmp_path / "b", valid=[PAIRS[0], ("ab" * 6000, "B")], steps=2)
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("variants", [0, 3])
def test_leaving_out_many_long_pairs_is_announced_with_a_limit_that_keeps_them(tmp_path, caplog, variants):
    long_pairs = [(source * 30 + "a" * 130, target) for source, target in PAIRS[:50]]
    options = {"pairs": [*long_pairs, *PAIRS[50:]], "valid": [("hhhhhhh", "H")], "steps": 1}
    settings = {"training.copy_variants": variants, "tokens.source": "characters"}
    train(tmp_path / "a", settings | {"training.max_tokens": 100}, **options)
    assert "leave out 25% of the pairs, 50 of 200" in caplog.text
    assert "(first on lines 1, 2, 3, 4, 5)" in caplog.text
    assert '"training.max_tokens": 400' in caplog.text

    caplog.clear()
    train(tmp_path / "b", settings | {"training.max_tokens": 400}, **options)
    assert "max_tokens" not in caplog.text


def test_tensorboard_gets_the_validations(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(tmp_path, {"training.validate_every": 3}, steps=6, tensorboard=True)
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("valid_loss")
    assert [(e.step, e.value) for e in logged] == [
        (r["step"], pytest.approx(r["valid_loss"])) for r in history(tmp_path)
    ]


def edit_config(**changes):
    return lambda file: file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", truncate, "model.safetensors is damaged"),
        ("model.safetensors", os.remove, "model.safetensors is missing"),
        ("model.safetensors", lambda file: torch.save({"a": torch.ones(1)}, file), "model.safetensors is damaged"),
        ("tokenizers.json", truncate, "tokenizers.json is damaged"),
        ("tokenizers.json", os.remove, "tokenizers.json is damaged"),
        ("config.json", truncate, "config.json is damaged"),
        ("config.json", os.remove, "has no config.json"),
        ("config.json", edit_config(format_version=3), "Upgrade seqlens"),
        ("config.json", edit_config(model={"width": 8}), "does not fit"),
        ("config.json", lambda file: file.write_text('{"architecture": "rnn"}'), "another program's model"),
    ],
)
def test_a_damaged_foreign_or_newer_folder_gets_a_clear_message(name, damage, message, trained, tmp_path):
    copy = shutil.copytree(trained.path, tmp_path / "copy")
    damage(copy / name)
    with pytest.raises(SeqlensError, match=message):
        seqlens.load(copy)
