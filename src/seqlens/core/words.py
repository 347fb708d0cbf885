"""A token as a reader sees it, and which of a text's whitespace-separated words it belongs to."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

NO_WORD = -1
SPACE_MARK = "▁"  # shows a space that is a token or part of one
CONTINUED = "⋯"  # labels a token that holds only later bytes of a character


class Token(NamedTuple):
    """One token of a text, with what a report needs in order to show it."""

    id: int
    label: str  # the token as a reader should see it
    word: int = NO_WORD  # the index of the whitespace-separated word that it belongs to
    special: bool = False  # whether it is a marker, such as the end token, that stands for no text


def prefix_words(prefix: str) -> int:
    """Count the words of a prefix. A last word that runs on into the source belongs to the source."""
    return len(f"{prefix}x".split()) - 1


def words_at(text: str, starts: Iterable[int]) -> list[int]:
    """Return the index of the word for each token, given the character offsets at which the tokens start.

    A space belongs to the word after it.
    """
    word_ends = [word.end() for word in re.finditer(r"\S+", text)]
    return _word_indices(starts, word_ends)


def words_of_pieces(text: str, pieces: Iterable[str]) -> list[int]:
    """Return the index of the word for each token, given tokens that spell the text.

    The tokens may differ from the text in their spaces and their Unicode form.
    """
    offsets = list(accumulate(map(_count_letters, pieces), initial=0))
    word_ends = list(accumulate(map(_count_letters, text.split())))
    return _word_indices(offsets[:-1], word_ends)


def _word_indices(starts: Iterable[int], word_ends: list[int]) -> list[int]:
    if not word_ends:
        return [NO_WORD for _ in starts]
    last_word = len(word_ends) - 1
    return [min(bisect_right(word_ends, start), last_word) for start in starts]


def _count_letters(text: str) -> int:
    decomposed = unicodedata.normalize("NFKD", text)
    return len("".join(decomposed.split()))
