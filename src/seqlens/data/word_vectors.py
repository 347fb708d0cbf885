"""Word vectors in the text formats of GloVe and word2vec: on each line a word, then its numbers."""

from collections.abc import Collection

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.data.readers.lines import TextFile
from seqlens.data.readers.streams import ByteSource

_FORMAT = "Each line should hold a word and then its numbers, as in the text files of GloVe, word2vec and fastText."


def read_vectors(path: str, words: Collection[str], width: int) -> dict[str, np.ndarray]:
    """The vectors of those `words` that the file has. Only their lines are parsed, since such files are large."""
    file = TextFile(ByteSource(path).spooled(), None)
    found: dict[str, np.ndarray] = {}
    checked = False
    for number, line in enumerate(file, 1):
        if line is None:
            raise SeqlensError(f"{file.name}, line {number} is too long to be a vector. {_FORMAT}")
        line = line.replace("\t", " ").rstrip(" ")
        if not line or (checked and line.partition(" ")[0] not in words):
            continue
        fields = line.split(" ")
        if not checked and len(fields) == 2 and all(map(str.isdigit, fields)):  # word2vec's count and width
            continue
        if not checked and len(fields) != width + 1:
            if len(fields) < 2 or _numbers(fields[1:]) is None:
                raise SeqlensError(f"{file.name}, line {number} is no vector. {_FORMAT}")
            raise SeqlensError(
                f"{file.name} has vectors of {len(fields) - 1} numbers, and the model's embeddings have {width}. "
                f"Use --set model.width={len(fields) - 1}."
            )
        checked = True
        if len(fields) <= width or (vector := _numbers(fields[-width:])) is None:
            raise SeqlensError(f"{file.name}, line {number} does not end in {width} finite numbers. {_FORMAT}")
        if (word := " ".join(fields[:-width])) in words:  # a few of GloVe's words have spaces in them
            found.setdefault(word, vector)
    file.warn_if_guessed()
    return found


def _numbers(fields: list[str]) -> np.ndarray | None:
    try:
        vector = np.array(fields, dtype=np.float64)
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None
