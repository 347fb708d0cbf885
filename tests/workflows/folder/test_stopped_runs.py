import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from helpers import SMALL, described, reversal_pairs

import seqlens
from seqlens import SeqlensError
from seqlens.data.corpus import has_corpus
from seqlens.training.updater import Updater

PAIRS = reversal_pairs(100)
SHORT_OUTPUTS = {"search.max_ratio": 0, "search.max_extra": 2}  # an untrained model would spend the time decoding
RESTARTS = SMALL | SHORT_OUTPUTS | {"training.restarts": 3, "training.validate_every": 2}


def train(out, **options):
    return seqlens.train(PAIRS, out=out, report=False, device="cpu", **options)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def names_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def train_and_stop(out, seed, step, **options):
    """Sends Ctrl-C during a step of the restart with this seed."""
    update = Updater.update

    def watched(self, batches, number, *rest):
        if number == step and (out / "restarts" / str(seed)).exists():
            os.kill(os.getpid(), signal.SIGINT)
        return update(self, batches, number, *rest)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Updater, "update", watched)
        train(out, **options)


@pytest.mark.parametrize("kind", ["preset", "auto", "fine-tuned"])
def test_stopped_restarts_load_and_resume_without_their_settings(kind, trained, tmp_path, caplog):
    options = {
        "preset": {"preset": "sutskever", "settings": RESTARTS},
        "auto": {"settings": SHORT_OUTPUTS | {"training.restarts": 3}},
        "fine-tuned": {"init": trained.path, "settings": SHORT_OUTPUTS | {"training.restarts": 3}},
    }[kind]
    whole = train(tmp_path / "whole", steps=3, **options)
    out = tmp_path / "stopped"
    train_and_stop(out, seed=2, step=1, steps=3, **options)

    model = seqlens.load(out)
    assert model.path == out and "restart 1, the best so far" in caplog.text
    assert model.score(PAIRS[:3]) == seqlens.load(out / "restarts" / "1").score(PAIRS[:3])
    with pytest.raises(SeqlensError, match="already holds a model"):
        train(out)
    with pytest.raises(SeqlensError, match=r"another model\.dropout"):
        train(out, resume=True, settings={"model.dropout": 0.123})
    with pytest.raises(SeqlensError):
        train(out, resume=True, preset="phrase-based")

    caplog.clear()
    with caplog.at_level("INFO", "seqlens"):
        resumed = train(out, resume=True)
    assert "Restart 3 of 3" in caplog.text and "no effect" not in caplog.text
    assert weights(out) == weights(whole.path) and names_in(out) == names_in(whole.path)
    assert (out / "config.json").read_text() == (whole.path / "config.json").read_text()
    assert not (resumed.path / "restarts").exists()


def test_stopped_restarts_remember_their_minutes(tmp_path):
    train_and_stop(tmp_path, seed=1, step=1, preset="lstm", settings=RESTARTS, minutes=0.013)
    assert described(train(tmp_path, resume=True)).config.training.minutes == 0.013


def test_the_restart_that_validated_best_is_loaded_and_can_be_fine_tuned(tmp_path):
    out = tmp_path / "run"
    train_and_stop(out, seed=2, step=3, preset="lstm", settings=RESTARTS, steps=4)
    file = out / "restarts" / "2" / "metrics.jsonl"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"metric": "accuracy", "valid_score": 101.0}))
    assert seqlens.load(out).score(PAIRS[:3]) == seqlens.load(file.parent).score(PAIRS[:3])
    assert described(train(tmp_path / "tuned", init=out, steps=1)).provenance.init == str(file.parent)
    with pytest.raises(SeqlensError, match="same folder"):
        train(out, init=file.parent, overwrite=True)


def test_overwriting_leaves_nothing_of_earlier_runs_and_all_of_the_users(tmp_path):
    pytest.importorskip("tensorboard")
    options = {"preset": "lstm", "steps": 2, "overwrite": True}
    plain = names_in(train(tmp_path, settings=SMALL, **options).path)
    train(tmp_path, settings=SMALL, tensorboard=True, **options)
    own = {"tensorboard/notes.txt", "tensorboard/mine/events.out.tfevents.1", "restarts/2/notes.txt"}
    for name in own:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    train_and_stop(tmp_path, seed=1, step=1, settings=RESTARTS, tensorboard=True, **options)
    assert {name for name in names_in(tmp_path) - own if not name.startswith("restarts/1/")} <= {".seqlens.lock"}
    train(tmp_path, resume=True, tensorboard=True)
    assert list(tmp_path.glob("tensorboard/events.*"))
    train(tmp_path, settings=SMALL, **options)
    assert names_in(tmp_path) == plain | own
    train_and_stop(tmp_path, seed=1, step=1, settings=RESTARTS, **options)
    train(tmp_path, settings=SMALL, **options)
    assert names_in(tmp_path) == plain | own


@pytest.mark.parametrize("restarts", [1, 2])
def test_a_model_once_saved_loads_after_every_later_change_of_its_folder(restarts, tmp_path, monkeypatch):
    """Each copy is what a reader would find at that moment, or what a crash would leave."""
    out = tmp_path / "run"
    copies = []

    def then_copy(change):
        def changed(path, *arguments, **options):
            existed = path.exists()
            result = change(path, *arguments, **options)
            if existed and path.is_relative_to(out) and (copies or list(out.rglob("model.safetensors"))):
                copies.append(shutil.copytree(out, tmp_path / str(len(copies))))
            return result

        return changed

    settings = RESTARTS | {"training.restarts": restarts}
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", then_copy(Path.replace))
        patch.setattr(Path, "unlink", then_copy(Path.unlink))
        train(out, preset="lstm", settings=settings, steps=2)
    assert len(copies) >= 5
    for copy in copies:
        seqlens.load(copy)
    for copy in copies[::3]:
        train(copy, resume=True)
        assert weights(copy) == weights(out)
        assert not list(copy.glob("restarts/*/*.safetensors"))


def test_a_damaged_corpus_is_tokenised_again(tmp_path):
    options = {"preset": "lstm", "settings": RESTARTS | {"training.restarts": 2}, "steps": 4}
    whole = train(tmp_path / "whole", **options)
    train_and_stop(tmp_path / "stopped", seed=1, step=1, **options)
    for number, padding in enumerate([b"", bytes(1000)]):
        out = shutil.copytree(tmp_path / "stopped", tmp_path / str(number))
        file = out / "restarts" / "1" / "checkpoint" / "corpus.tokens"
        file.write_bytes(file.read_bytes()[:-1000] + padding)
        assert not has_corpus(file.parent)
        assert weights(train(out, resume=True).path) == weights(whole.path)
