"""Detokenising, with the spacing learned from the targets: French has a space before "!", and English has none.

A gap is what stands between two tokens: a space of some kind, or nothing. It is chosen by the shapes of the two tokens.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from seqlens.phrases.text.tokens import UNSPACED_SCRIPT, gaps_before, tokenize

_UNSPACED_SCRIPT = regex.compile(UNSPACED_SCRIPT)
_SIGN = regex.compile(r"[\p{S}&/*#@]+")
_STRAIGHT_QUOTES = ('"', "'")
_APOSTROPHES = "'’"
_OPENING_CATEGORIES = ("Ps", "Pi")  # Unicode's opening brackets and quotes
_CLOSING_CATEGORIES = ("Pe", "Pf")
_TRAILING_PUNCTUATION = frozenset(".,;:!?%…'’")

# The shapes of words, each written as an example of its kind. They are stored in the model's folder.
_WORD = "a"
_NUMBER = "0"
_CLITIC = "'a"
_ELISION = "a'"
_UNSPACED = "字"


@dataclass(frozen=True)
class Detokenizer:
    """Joins tokens into text, with the gap that the training targets most often had between such tokens."""

    gaps: dict[str, str]  # by "left right", the shapes of the two tokens

    @staticmethod
    def learn(texts: Iterable[str]) -> "Detokenizer":
        """Find the commonest gap between each two shapes in the texts."""
        gap_counts: dict[str, Counter[str]] = defaultdict(Counter)
        for text in texts:
            tokens = tokenize(text, "words")
            gaps = gaps_before(text, tokens)[1:]
            for (left, right), gap in zip(pairwise(_shapes(tokens)), gaps, strict=True):
                gap_counts[f"{left} {right}"][gap[:1]] += 1
        return Detokenizer({shapes: counts.most_common(1)[0][0] for shapes, counts in gap_counts.items()})

    def join(self, tokens: Sequence[str], source_gaps: Sequence[str | None]) -> str:
        """Join tokens into text. `source_gaps` has an entry for each two neighbours, from `gaps_from_source`."""
        pieces = list(tokens[:1])
        for (left, right), source_gap, token in zip(pairwise(_shapes(tokens)), source_gaps, tokens[1:], strict=True):
            pieces.append(self._gap(left, right, source_gap))
            pieces.append(token)
        return "".join(pieces)

    def _gap(self, left: str, right: str, source_gap: str | None) -> str:
        """Choose the gap between two shapes. The source's is kept in `R&D`, but in `Zoe!` the targets' custom holds."""
        if source_gap is not None and not _is_punctuation(left) and not _is_punctuation(right):
            return source_gap
        learned_gap = self.gaps.get(f"{left} {right}")
        if learned_gap is not None:
            return learned_gap
        if source_gap is not None:
            return source_gap
        return _default_gap(left, right)


def gaps_from_source(source: str, source_tokens: Sequence[str], copied_from: Sequence[int | None]) -> list[str | None]:
    """Return the gap that the source suggests between each two neighbouring output tokens, or None.

    It suggests one between two tokens that were copied from neighbours, and a space on either side of a copied sign,
    such as `&`, that stood between spaces. `copied_from` has the source position of each copied output token.
    """
    before = [*gaps_before(source, source_tokens), ""]
    spaced_signs = set()
    for position, token in enumerate(source_tokens):
        if before[position] and before[position + 1] and _SIGN.fullmatch(token):
            spaced_signs.add(position)

    gaps: list[str | None] = []
    for left, right in pairwise(copied_from):
        if right is not None and left == right - 1:
            gaps.append(" " if before[right] else "")
        elif left in spaced_signs or right in spaced_signs:
            gaps.append(" ")
        else:
            gaps.append(None)
    return gaps


def _shapes(tokens: Sequence[str]) -> Iterator[str]:
    """Yield the shape of each token. Punctuation is its own shape, and words fall into a few kinds."""
    quotes_left = Counter(token for token in tokens if token in _STRAIGHT_QUOTES)
    for token in tokens:
        if token in _STRAIGHT_QUOTES:
            # Straight quotes open and close in turn, and the last one closes. A bracket in the shape says which it is.
            is_closing = quotes_left[token] % 2 == 1
            quotes_left[token] -= 1
            yield f"){token}" if is_closing else f"({token}"
        elif not any(map(str.isalnum, token)):
            yield token
        elif _UNSPACED_SCRIPT.match(token):
            yield _UNSPACED
        elif token[0] in _APOSTROPHES:
            yield _CLITIC
        elif token[-1] in _APOSTROPHES:
            yield _ELISION
        elif token[0].isdigit():
            yield _NUMBER
        else:
            yield _WORD


def _is_punctuation(shape: str) -> bool:
    category = unicodedata.category(shape[0])
    return shape[0] in _TRAILING_PUNCTUATION or category in _OPENING_CATEGORIES or category in _CLOSING_CATEGORIES


def _default_gap(left: str, right: str) -> str:
    """Choose the gap between two shapes that were never neighbours in the training targets."""
    left_opens = unicodedata.category(left[0]) in _OPENING_CATEGORIES or left in (_ELISION, "¿", "¡")
    right_closes = unicodedata.category(right[0]) in _CLOSING_CATEGORIES or right[0] in _TRAILING_PUNCTUATION
    both_unspaced = left == _UNSPACED and right == _UNSPACED
    if left_opens or right_closes or both_unspaced:
        return ""
    return " "
