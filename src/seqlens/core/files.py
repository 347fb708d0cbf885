"""The one way that seqlens writes a file: whole, or not at all."""

import json
import os
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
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


def output_folder(out: str | os.PathLike[str], files: Iterable[str] = (), name: str = "out") -> Path:
    """Check that `out` can be written as a folder, before the long work whose results it is to hold. Nothing is made.

    Args:
        out: The folder, which need not exist.
        files: Paths within it that will be written.
        name: The option that gave the folder.

    Returns:
        The folder's path.
    """
    folder = Path(out).expanduser()
    paths = [folder / file for file in files]
    for parent in dict.fromkeys([folder, *(path.parent for path in paths)]):
        obstacle = _file_in_the_way(parent, name)
        if obstacle is not None:
            raise SeqlensError(f"{option(name, out)} cannot be a folder, since {obstacle} is a file. Choose another.")
    for path in paths:
        check_writable_file(path, name)
    return folder


def check_writable_file(path: Path, name: str) -> None:
    """Refuse a file that could not be written. `name` is the option that gave its path."""
    remedy = f"Choose another {option(name)}."
    with suppress(OSError):  # what keeps it from being seen is named below
        if path.is_dir():
            raise SeqlensError(f"Cannot write {path}, since it is a folder. {remedy}")
        if path.exists():  # it may be a device, in whose folder nothing can be made
            return
    obstacle = _file_in_the_way(Path(os.path.realpath(path)).parent, name)
    if obstacle is not None:
        raise SeqlensError(f"Cannot write {path}, since {obstacle} is a file. {remedy}")


def _file_in_the_way(folder: Path, name: str) -> Path | None:
    """Return the file that stands where a folder is needed. If there is none, check that files can be made there."""
    real_folder = Path(os.path.realpath(folder))  # a link may lead to a folder that is yet to be made
    try:
        for path in (real_folder, *real_folder.parents):
            try:
                mode = path.stat().st_mode
            except (FileNotFoundError, NotADirectoryError):
                continue
            if not stat.S_ISDIR(mode):
                return path
            with TemporaryFile(dir=path):  # permission bits do not tell
                return None
    except OSError as error:
        raise SeqlensError(f"Cannot write to {folder}: {error.strerror}. Choose another {option(name)}.") from error
    return None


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
