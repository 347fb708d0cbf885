"""Finding the files of the public data sets, which may be gzipped, and reading and writing lines of text."""

import gzip
from collections.abc import Iterable
from pathlib import Path

from benchmarks.common.errors import BenchmarkError

# The files of each split in the folder `multi30k`, without the language's suffix.
MULTI30K_STEMS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}


def find(data: Path, name: str) -> Path:
    """Return the path of `name`, or of its gzipped form, in the folder of data sets."""
    for path in (data / name, data / f"{name}.gz"):
        if path.exists():
            return path
    raise BenchmarkError(
        f"Found no {name}. Give the folder that holds it as --data or SEQLENS_DATA; `seqlens data` says how to get it."
    )


def find_multi30k(data: Path, split: str) -> list[Path]:
    """Return the English and the French file of Multi30k's split `train`, `valid` or `test`."""
    return [find(data, f"multi30k/{MULTI30K_STEMS[split]}.{language}") for language in ("en", "fr")]


def read_bytes(path: Path) -> bytes:
    """Return a file's content, unpacked if it is gzipped."""
    content = path.read_bytes()
    if path.suffix == ".gz":
        return gzip.decompress(content)
    return content


def read_lines(path: Path) -> list[str]:
    """Return the lines of a UTF-8 file that may be gzipped. Only a line feed ends a line."""
    return read_bytes(path).decode().removesuffix("\n").split("\n")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
