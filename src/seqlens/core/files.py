"""The one way that seqlens writes a file: whole, or not at all."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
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


def output_folder(out: str | os.PathLike[str]) -> Path:
    """Check that `out` can be a folder, before the long work whose results it is to hold, and return its path."""
    folder = Path(out).expanduser()
    for path in (folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise SeqlensError(f"{option('out', out)} cannot be a folder, since {path} is a file. Choose another.")
    return folder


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
