"""Read the bytes of a path or a pipe, and decompress them."""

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
from itertools import chain, tee
from pathlib import Path
from typing import IO, Any, cast

from seqlens.core.errors import SeqlensError

BLOCK_BYTES = 1 << 18
_SIGNATURE_BYTES = 10  # enough to recognise each kind of compression
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_GZIP_SIGNATURE = b"\x1f\x8b"
_BZIP2_SIGNATURE = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
_XZ_SIGNATURE = b"\xfd7zXZ\0"


class ByteSource:
    """The bytes of a file, or of standard input for the path "-". A pipe can be read only once unless it is spooled."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path: Path | None = None
        self.name = "standard input"
        if path not in ("-", Path("-")):
            self.path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for an unknown user)
            # A name that the locale could not decode holds surrogates, which could not be printed.
            self.name = os.fsencode(path).decode("utf-8", "replace")
        self._spool: IO[bytes] | None = None
        self._unpacked: Path | None = None
        self._peeked: Iterator[bytes] | None = None  # the next pass, which `peek` has begun

    @property
    def suffix(self) -> str:
        """The extension in lower case, without that of the compression: ".tsv" for "a.TSV.gz"."""
        name = Path(self.name.lower())
        if name.suffix in _COMPRESSED_SUFFIXES:
            return Path(name.stem).suffix
        return name.suffix

    def spooled(self) -> "ByteSource":
        """Copy a pipe to a nameless temporary file, so that it can be read again, and return this source."""
        with self._explaining_errors():
            # Opening a descriptor's path again does not rewind it on every system.
            is_descriptor = self.name.startswith(("/dev/fd/", "/dev/stdin"))
            if self.path is not None and (self.path.is_file() or self.path.is_dir()) and not is_descriptor:
                return self
        with self._explaining_errors():
            spool = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, spool.close)
            only_zeros = True
            for block in self._raw_blocks():
                spool.write(block)
                only_zeros = only_zeros and not block.strip(b"\0")
                if only_zeros and spool.tell() >= BLOCK_BYTES:
                    break  # No text starts so, and a device of zeros would fill the disk.
        self._spool = spool
        return self

    def peek(self) -> "ByteSource":
        """Return a source that holds only the first block. The next pass still gives all of a pipe's content."""
        ahead, self._peeked = tee(self._raw_blocks())
        start = ByteSource("-")
        start.name = self.name
        start._spool = io.BytesIO(next(self._decompressed(ahead), b""))
        return start

    def unpacked(self) -> Path:
        """Return the path of the decompressed content, for a reader that seeks. It may be that of a temporary copy."""
        if self.path is not None and self._spool is None and self.head() == next(self._raw_blocks(), b""):
            return self.path
        if self._unpacked is None:
            with self._explaining_errors(), tempfile.NamedTemporaryFile(delete=False) as copy:
                weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
                copy.writelines(self.blocks())
            self._unpacked = Path(copy.name)
        return self._unpacked

    def blocks(self) -> Iterator[bytes]:
        """Yield the decompressed content in blocks. From a pipe, each block comes as soon as it has arrived."""
        return self._decompressed(self._raw_blocks())

    def head(self) -> bytes:
        """Return the first block, which is empty only if the content is."""
        return next(self.blocks(), b"")

    def _decompressed(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        with self._explaining_errors():
            head = b""
            for block in blocks:
                head += block
                if len(head) >= _SIGNATURE_BYTES or b"\n" in head:
                    break
            if head:
                yield from _decompress(head, blocks)

    def _raw_blocks(self) -> Iterator[bytes]:
        blocks = self._peeked or self._read_from_start()
        self._peeked = None
        return blocks

    def _read_from_start(self) -> Iterator[bytes]:
        if self._spool is None:
            with self._open() as file:
                while block := file.read1(BLOCK_BYTES):
                    yield block
            return
        position = 0
        while True:
            self._spool.seek(position)  # Two passes may be under way at once.
            block = self._spool.read(BLOCK_BYTES)
            if not block:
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
        """Turn the errors of reading into messages that name this source and a remedy."""
        try:
            yield
        except FileNotFoundError as error:
            raise SeqlensError(f"{self.name} does not exist. {self._suggest_file()}") from error
        except IsADirectoryError as error:
            raise SeqlensError(f"{self.name} is a folder. Give the path of a file in it.") from error
        except OSError as error:
            raise SeqlensError(f"Cannot read {self.name}: {error.strerror or error}.") from error
        except _DecompressionError as error:
            raise SeqlensError(
                f"{self.name} is damaged or cut short, and cannot be decompressed ({error}). Copy or download it again."
            ) from error

    def _suggest_file(self) -> str:
        """Return a sentence that offers a file with a similar name, if the folder has one."""
        with suppress(OSError):
            if self.path is not None:
                neighbours = [path.name for path in self.path.parent.iterdir()]
                matches = get_close_matches(self.path.name, neighbours, n=1, cutoff=0.75)
                if matches:
                    return f"Did you mean {ByteSource(self.path.with_name(matches[0])).name}?"
        return "Check the path."


class _DecompressionError(Exception):
    """A compressed stream ends early or fails its checksum."""


class _BlockStream(io.RawIOBase):
    """Presents an iterator of blocks as a file, which is what the decompressors take."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size


def _decompress(head: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the blocks, decompressed if they start with the signature of gzip, bzip2 or xz.

    The file's name plays no part. The modules are imported on use, since some builds of Python lack them.
    """
    blocks = chain([head], rest)
    compressed = io.BufferedReader(_BlockStream(blocks))
    errors: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error)
    file: io.BufferedIOBase
    if head.startswith(_GZIP_SIGNATURE):
        import gzip

        file = gzip.GzipFile(fileobj=compressed)
    elif _BZIP2_SIGNATURE.match(head):
        import bz2

        file = bz2.BZ2File(compressed)
    elif head.startswith(_XZ_SIGNATURE):
        import lzma

        file = lzma.LZMAFile(compressed)  # noqa: SIM115
        errors = (*errors, lzma.LZMAError)
    else:
        yield from blocks
        return
    try:
        with file:
            while block := file.read(BLOCK_BYTES):
                yield block
    except errors as error:
        raise _DecompressionError(error) from error
