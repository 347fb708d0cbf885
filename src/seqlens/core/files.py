"""The one way that seqlens writes a file: whole, or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from seqlens.core.errors import SeqlensError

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
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        partial = real.with_name(f".{real.name}.{os.getpid()}{PARTIAL_SUFFIX}")
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(real)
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
    """Checked before the long work whose results it is to hold."""
    folder = Path(out).expanduser()
    if blocker := next((path for path in (folder, *folder.parents) if path.exists() and not path.is_dir()), None):
        raise SeqlensError(f"--out {out} cannot be a folder, since {blocker} is a file. Choose another.")
    return folder


def cache_folder(name: str) -> Path:
    """For what can be made or fetched again."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("SEQLENS_CACHE") or user_cache_path("seqlens")).expanduser() / name


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n")


def json_line(value: object) -> str:
    """One line of JSON, with the characters that some readers take for line ends escaped."""
    line = json.dumps(value, ensure_ascii=False)
    return line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
