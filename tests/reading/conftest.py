import io
import sys

import pytest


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
