import gc
import io
import os
import sys

import shapes
from hypothesis import settings

shapes.check_shapes()
os.environ["OMP_NUM_THREADS"] = "1"  # tiny models gain nothing from threads; child processes inherit this
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime before seqlens does
gc.set_threshold(50_000, 20, 20)  # as the command line does
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

import pytest  # noqa: E402
from helpers import SMALL, reversal_pairs, write_pairs  # noqa: E402
from phrases.toy import QUICK, sentence_pairs  # noqa: E402

import seqlens  # noqa: E402


@pytest.fixture(autouse=True)
def shapes_checked_anew():
    shapes.calls.clear()


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Fine-tuning asks for several full collections, and each would walk every library and test that is loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def pairs_file(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("data") / "pairs.tsv", reversal_pairs(600))


@pytest.fixture(scope="session")
def trained(pairs_file, tmp_path_factory):
    """A model that has learned to reverse words. Tests must not change its folder."""
    out = tmp_path_factory.mktemp("models") / "reverse"
    return seqlens.train(pairs_file, out=out, preset="lstm", settings=SMALL, steps=250, device="cpu")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, standard output and standard error."""
    import logging

    from seqlens.cli import run

    def command(*arguments):
        capsys.readouterr()
        root = logging.getLogger()
        handlers, root.handlers = root.handlers, []  # pytest's own would keep the messages off standard error
        try:
            status = run([str(argument) for argument in arguments])
        finally:
            root.handlers = handlers
        return status, *capsys.readouterr()

    return command


@pytest.fixture(scope="session")
def toy_files(tmp_path_factory):
    folder, pairs = tmp_path_factory.mktemp("toy"), sentence_pairs(700)
    return write_pairs(folder / "train.tsv", pairs[100:]), write_pairs(folder / "test.tsv", pairs[:100])


@pytest.fixture(scope="session")
def translator(toy_files, tmp_path_factory):
    """Tests must not change its folder."""
    return seqlens.train(
        toy_files[0], out=tmp_path_factory.mktemp("models") / "pb", preset="phrase-based", settings=QUICK
    )


@pytest.fixture
def write(tmp_path):
    """Saves text as UTF-8, or bytes as they are, and gives the path."""

    def write(content, name="pairs.tsv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


class Trickle(io.RawIOBase):
    def __init__(self, content, size):
        self.content, self.size = io.BytesIO(content), size

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[: self.size])


@pytest.fixture
def pipe_in(monkeypatch):
    """Makes bytes arrive on standard input, at most `size` at a time."""

    def pipe_in(content, size=1 << 16):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Trickle(content, size))))

    return pipe_in
