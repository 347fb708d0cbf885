"""Which of a text's whitespace-separated words each token belongs to."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

NO_WORD = -1


def prefix_words(prefix: str) -> int:
    """A word that runs on into the source belongs to the source."""
    return len(f"{prefix}x".split()) - 1


def words_at(text: str, starts: Iterable[int]) -> list[int]:
    """For tokens that start at these characters. A space belongs to the word after it."""
    return _words_of(starts, [word.end() for word in re.finditer(r"\S+", text)])


def words_of_pieces(text: str, pieces: Iterable[str]) -> list[int]:
    """For tokens that spell the text, apart from its spaces and its Unicode form."""
    starts = list(accumulate(map(_letters, pieces), initial=0))[:-1]
    return _words_of(starts, list(accumulate(map(_letters, text.split()))))


def _words_of(starts: Iterable[int], word_ends: list[int]) -> list[int]:
    return [min(bisect_right(word_ends, start), len(word_ends) - 1) if word_ends else NO_WORD for start in starts]


def _letters(text: str) -> int:
    return len("".join(unicodedata.normalize("NFKD", text).split()))
