"""Real processes, stopped at several moments."""

import json
import resource
import signal
import subprocess
import time

import pytest
from helpers import SEQLENS, SMALL, set_flags

import seqlens

SETTINGS = SMALL | {"training.validate_every": 20, "training.checkpoint_seconds": 0.05}
STEPS = 120


def start(pairs_file, out, *flags, **options):
    arguments = ["train", pairs_file, "--out", out, "--preset", "lstm", "--device", "cpu", "--no-report", *flags]
    return subprocess.Popen([*SEQLENS, *arguments, *set_flags(SETTINGS)], stderr=subprocess.PIPE, text=True, **options)


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)


def train(pairs_file, out, **options):
    options = {"steps": STEPS} | options
    return seqlens.train(pairs_file, out=out, preset="lstm", settings=SETTINGS, device="cpu", report=False, **options)


def history(out):
    file = out / "metrics.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def outcome(out):
    rows = [(row["step"], row["valid_loss"], row["learning_rate"], row["best"]) for row in history(out)]
    return (out / "model.safetensors").read_bytes(), rows


@pytest.fixture(scope="module")
def unbroken(pairs_file, tmp_path_factory):
    return outcome(train(pairs_file, tmp_path_factory.mktemp("unbroken")).path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_says_how_to_resume_and_changes_nothing(number, pairs_file, tmp_path, unbroken):
    with start(pairs_file, tmp_path, "--steps", str(STEPS)) as process:
        wait_for(process, lambda: history(tmp_path))
        process.send_signal(number)
        errors = process.stderr.read()
    assert process.returncode == 128 + number
    assert "--resume" in errors
    assert "Traceback" not in errors
    assert history(tmp_path)[-1]["step"] < STEPS
    train(pairs_file, tmp_path, resume=True)
    assert outcome(tmp_path) == unbroken


def test_kills_at_several_moments_leave_a_model_and_change_nothing(pairs_file, tmp_path, unbroken):
    def writing(folder):
        return any(folder.glob(".*safetensors*partial"))

    moments = [
        lambda: (tmp_path / "config.json").exists(),
        lambda: (tmp_path / "model.safetensors").exists(),
        lambda: len(history(tmp_path)) >= 1 and (writing(tmp_path / "checkpoint") or len(history(tmp_path)) >= 2),
        lambda: len(history(tmp_path)) >= 3 and (writing(tmp_path) or len(history(tmp_path)) >= 4),
    ]
    for count, moment in enumerate(moments):
        with start(pairs_file, tmp_path, "--steps", str(STEPS), "--resume") as process:
            wait_for(process, moment)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        if count:
            assert len(seqlens.load(tmp_path).predict(["abc"])) == 1
    train(pairs_file, tmp_path, resume=True)
    assert outcome(tmp_path) == unbroken
    assert not list(tmp_path.rglob("*partial"))


def test_a_second_run_cannot_write_to_a_folder_in_use_and_minutes_resume_with_what_is_left(pairs_file, tmp_path):
    with start(pairs_file, tmp_path, "--minutes", "60") as process:
        wait_for(process, lambda: len(history(tmp_path)) >= 2)
        with pytest.raises(seqlens.SeqlensError, match="Another run"):
            train(pairs_file, tmp_path, overwrite=True)
        process.terminate()
    before = history(tmp_path)
    # A budget that the first start has used up already leaves time for one closing step at most.
    train(pairs_file, tmp_path, resume=True, steps=None, minutes=before[-1]["seconds"] / 60)
    after = history(tmp_path)
    assert after[: len(before)] == before
    assert len(after) <= len(before) + 1
    assert after[-1]["seconds"] >= before[-1]["seconds"]


def test_a_full_disk_leaves_the_last_model(pairs_file, tmp_path):
    train(pairs_file, tmp_path, steps=20)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.safetensors")}
    room = min(map(len, before.values())) - 1000

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with start(pairs_file, tmp_path, "--steps", "100", "--resume", preexec_fn=limit_files) as process:
        errors = process.stderr.read()
    assert process.returncode == 1
    assert "Cannot write" in errors
    assert "Traceback" not in errors
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.safetensors*")} == before
    assert len(seqlens.load(tmp_path).predict(["abc"])) == 1
