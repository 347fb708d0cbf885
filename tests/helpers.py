"""What several test files need."""

import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from seqlens.workflows.folder.layout import ModelFolder

ROOT = Path(__file__).parents[1]
SEQLENS = [sys.executable, "-m", "seqlens"]
# A recurrent model that trains in a second or two.
SMALL = {
    "model.width": 24,
    "model.encoder.hidden": 24,
    "model.decoder.hidden": 24,
    "model.dropout": 0.05,
    "training.batch_tokens": 200,
    "training.learning_rate": 0.01,
    "training.precision": "float32",
    "training.copy_variants": 0,
}


def set_flags(settings):
    return [flag for key, value in settings.items() for flag in ("--set", f"{key}={value}")]


def reversal_pairs(count, seed=0):
    """Distinct words, each with its mirror image in capitals."""
    chance, words = random.Random(seed), {}
    while len(words) < count:
        words["".join(chance.choices("abcdefgh", k=chance.randint(3, 6)))] = None
    return [(word, word[::-1].upper()) for word in words]


def write_pairs(path, pairs):
    path.write_text("".join("\t".join(pair) + "\n" for pair in pairs), encoding="utf-8")
    return path


LAUNCHER = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def torchrun(*arguments):
    command = [*LAUNCHER, "--nproc-per-node=2", f"--master-port={free_port()}", "-m", "seqlens", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result


def described(model):
    return ModelFolder(model.path).read_spec()


def shared_data(relative):
    """A file of the real data sets, which are not part of the repository."""
    path = Path(os.environ.get("SEQLENS_DATA", ROOT.parent / "shared" / "data")) / relative
    if not path.exists():
        pytest.skip(f"the real data sets are absent: set SEQLENS_DATA to a folder with {relative}")
    return path


class FakeClock:
    """Stands in for the module `time`. It moves only when a test moves it."""

    now = 0.0

    def monotonic(self):
        return self.now


def examples_of(model):
    return model.read(model.path / "examples.jsonl", None)
