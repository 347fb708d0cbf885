"""The one way that seqlens writes a file: whole, or not at all."""

import json
import os
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option

PARTIAL_SUFFIX = ".seqlens-partial"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of `path` once the block has ended without an error."""
    try:
        if path.exists() and not path.is_file():
            # A device or a named pipe is written to, never replaced.
            with path.open("wb") as file:
                yield file
            return
        real_path = path.resolve()
        real_path.parent.mkdir(parents=True, exist_ok=True)
        # A thread's native id is unique among all processes, so no two writers share a temporary file.
        partial = real_path.with_name(f".{real_path.name}.{threading.get_native_id()}{PARTIAL_SUFFIX}")
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(real_path)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SeqlensError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another path. "
            "What was saved before is unchanged."
        ) from error


def output_folder(out: str | os.PathLike[str], files: Iterable[str] = ()) -> Path:
    """Check that `out` can be written as a folder, before the long work whose results it is to hold. Nothing is made.

    Args:
        out: The folder, which need not exist.
        files: Paths within it that will be written.

    Returns:
        The folder's path.
    """
    folder = Path(out).expanduser()
    paths = [folder / name for name in files]
    try:
        for parent in dict.fromkeys([folder, *(path.parent for path in paths)]):
            _check_writable(parent, out)
        for path in paths:
            if path.is_dir():
                raise SeqlensError(f"Cannot write {path}, since it is a folder. Choose another {option('out')}.")
    except OSError as error:
        raise SeqlensError(f"Cannot write to {folder}: {error.strerror}. Choose another {option('out')}.") from error
    return folder


def _check_writable(folder: Path, out: str | os.PathLike[str]) -> None:
    """Try to make a file in a folder, or in the nearest above it that exists. Permission bits do not tell."""
    real_folder = Path(os.path.realpath(folder))  # a link may lead to a folder that is yet to be made
    for path in (real_folder, *real_folder.parents):
        try:
            mode = path.stat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if not stat.S_ISDIR(mode):
            raise SeqlensError(f"{option('out', out)} cannot be a folder, since {path} is a file. Choose another.")
        with TemporaryFile(dir=path):
            return


def cache_folder(name: str) -> Path:
    """Return the folder in the user's cache for one kind of thing that can be made or fetched again."""
    from platformdirs import user_cache_path

    root = os.environ.get("SEQLENS_CACHE") or user_cache_path("seqlens")
    return Path(root).expanduser() / name


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n")


def json_line(value: object) -> str:
    """Return a value as one line of JSON. Characters that some readers take for line ends are escaped."""
    line = json.dumps(value, ensure_ascii=False)
    return line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
