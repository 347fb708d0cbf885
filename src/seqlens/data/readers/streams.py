"""Bytes from a path or a pipe, decompressed."""

import io
import os
import re
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from seqlens.core.errors import SeqlensError

BLOCK_BYTES = 1 << 18
SIGNATURE_BYTES = 10
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
BZIP2_SIGNATURE = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")


class ByteSource:
    """A file, or standard input for "-". A pipe can be read only once unless it is spooled."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = None if path == "-" or path == Path("-") else Path(os.path.expanduser(path))  # noqa: PTH111
        # A name that the locale could not decode holds surrogates, which could not be printed.
        self.name = "standard input" if self.path is None else os.fsencode(path).decode("utf-8", "replace")
        self._spool: IO[bytes] | None = None

    @property
    def suffix(self) -> str:
        """The extension in lower case, without that of the compression."""
        name = Path(self.name.lower())
        return Path(name.stem).suffix if name.suffix in COMPRESSED_SUFFIXES else name.suffix

    def spooled(self) -> "ByteSource":
        """This source, with a pipe copied to a nameless temporary file so that it can be read again."""
        with self._explaining_errors():
            # Opening a descriptor's path again does not rewind it on every system.
            if self.path is not None and self.path.is_file() and not self.name.startswith(("/dev/fd/", "/dev/stdin")):
                return self
        with self._explaining_errors(), self._open() as pipe:
            spool = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, spool.close)
            while block := pipe.read(BLOCK_BYTES):
                spool.write(block)
                if block.count(0) == BLOCK_BYTES == spool.tell():
                    break  # No text starts so, and a device of zeros would fill the disk.
        self._spool = spool
        return self

    def blocks(self) -> Iterator[bytes]:
        """The decompressed content. From a pipe, each block comes as soon as it has arrived."""
        with self._explaining_errors():
            blocks = self._stored_blocks()
            head = b""
            for block in blocks:
                head += block
                if len(head) >= SIGNATURE_BYTES or b"\n" in head:
                    break
            if head:
                yield from _decompressed(head, blocks)

    def head(self) -> bytes:
        return next(self.blocks(), b"")

    def _stored_blocks(self) -> Iterator[bytes]:
        if self._spool is None:
            with self._open() as file:
                while block := file.read1(BLOCK_BYTES):
                    yield block
            return
        position = 0
        while True:
            self._spool.seek(position)  # Two passes may be under way at once.
            if not (block := self._spool.read(BLOCK_BYTES)):
                return
            position += len(block)
            yield block

    @contextmanager
    def _open(self) -> Iterator[io.BufferedIOBase]:
        if self.path is not None:
            with self.path.open("rb") as file:
                yield file
        elif sys.stdin is None:
            raise SeqlensError("Standard input is closed. Give the path of a file.")
        elif hasattr(sys.stdin, "buffer"):
            yield cast(io.BufferedIOBase, sys.stdin.buffer)
        else:
            yield io.BytesIO(sys.stdin.read().encode("utf-8", "replace"))

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise SeqlensError(f"{self.name} does not exist. {self._nearest_file()}") from error
        except OSError as error:
            if isinstance(error, IsADirectoryError):
                raise SeqlensError(f"{self.name} is a folder. Give the path of a file in it.") from error
            raise SeqlensError(f"Cannot read {self.name}: {error.strerror or error}.") from error
        except _Damaged as error:
            raise SeqlensError(
                f"{self.name} is damaged or cut short, and cannot be decompressed ({error}). Copy or download it again."
            ) from error

    def _nearest_file(self) -> str:
        with suppress(OSError):
            if self.path is not None:
                neighbours = [path.name for path in self.path.parent.iterdir()]
                for name in get_close_matches(self.path.name, neighbours, n=1, cutoff=0.75):
                    return f"Did you mean {ByteSource(self.path.with_name(name)).name}?"
        return "Check the path."


class _Damaged(Exception):
    """A compressed stream that ends early or fails its checksum."""


class _BlockStream(io.RawIOBase):
    """Blocks as a file again, for the decompressors."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _decompressed(head: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    """The content decides, not the name. The modules are imported on use: some builds of Python lack them."""
    blocks = chain([head], rest)
    packed = io.BufferedReader(_BlockStream(blocks))
    faults: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error)
    unpacked: io.BufferedIOBase
    if head.startswith(b"\x1f\x8b"):
        import gzip

        unpacked = gzip.GzipFile(fileobj=packed)
    elif BZIP2_SIGNATURE.match(head):
        import bz2

        unpacked = bz2.BZ2File(packed)
    elif head.startswith(b"\xfd7zXZ\0"):
        import lzma

        unpacked, faults = lzma.LZMAFile(packed), (*faults, lzma.LZMAError)  # noqa: SIM115
    else:
        yield from blocks
        return
    try:
        with unpacked:
            while block := unpacked.read(BLOCK_BYTES):
                yield block
    except faults as error:
        raise _Damaged(error) from error
