"""Read word vectors in the text formats of GloVe and word2vec: on each line a word, and then its numbers."""

from collections.abc import Collection

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import setting
from seqlens.data.readers.text.lines import TextFile
from seqlens.data.readers.text.streams import ByteSource

_FORMAT = "Each line should hold a word and then its numbers, as in the text files of GloVe, word2vec and fastText."


def read_vectors(path: str, words: Collection[str], width: int) -> dict[str, np.ndarray]:
    """Return the vectors of those `words` that the file has, each of `width` numbers.

    Such files are large, so only the first vector and the lines of these words are parsed.
    """
    file = TextFile(ByteSource(path).spooled(), None)
    vectors: dict[str, np.ndarray] = {}
    width_checked = False
    for number, line in enumerate(file, 1):
        if line is None:
            raise SeqlensError(f"{file.name}, line {number} is too long to be a vector. {_FORMAT}")
        line = line.replace("\t", " ").rstrip(" ")
        if not line or (width_checked and line.partition(" ")[0] not in words):
            continue
        fields = line.split(" ")
        if not width_checked:
            if len(fields) == 2 and all(map(str.isdigit, fields)):  # word2vec's count and width
                continue
            _check_width(fields, width, file.name, number)
            width_checked = True

        vector = _parse_numbers(fields[-width:])
        if len(fields) <= width or vector is None:
            raise SeqlensError(f"{file.name}, line {number} does not end in {width} finite numbers. {_FORMAT}")
        word = " ".join(fields[:-width])  # A few of GloVe's words have spaces in them.
        if word in words:
            vectors.setdefault(word, vector)
    file.warn_if_guessed()
    return vectors


def _check_width(fields: list[str], width: int, name: str, line: int) -> None:
    """Raise an error unless a line has a word and `width` more fields."""
    numbers = fields[1:]
    if len(numbers) == width:
        return
    if not numbers or _parse_numbers(numbers) is None:
        raise SeqlensError(f"{name}, line {line} is no vector. {_FORMAT}")
    raise SeqlensError(
        f"{name} has vectors of {len(numbers)} numbers, and the model's embeddings have {width}. "
        f"Use {setting('model.width', len(numbers))}."
    )


def _parse_numbers(fields: list[str]) -> np.ndarray | None:
    """Return the fields as a vector, or None unless all of them are finite numbers."""
    try:
        vector = np.array(fields, dtype=np.float64)
    except ValueError:
        return None
    if not np.isfinite(vector).all():
        return None
    return vector
