"""What stands between two tokens, learned from the targets: French has a space before "!", and English has none."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from seqlens.phrases.text.tokens import UNSPACED, gaps_before, split

_UNSPACED = regex.compile(UNSPACED)
_SIGN = regex.compile(r"[\p{S}&/*#@]+")
_QUOTES = ('"', "'")
_OPENING, _CLOSING = ("Ps", "Pi"), ("Pe", "Pf")  # Unicode categories
_CLINGING = frozenset(".,;:!?%…'’")


@dataclass(frozen=True)
class Spacing:
    gaps: dict[str, str]  # by the shapes of two neighbours, with a space between them

    @staticmethod
    def learn(texts: Iterable[str]) -> "Spacing":
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for text in texts:
            tokens = split(text, "words")
            for (left, right), gap in zip(_neighbours(tokens), gaps_before(text, tokens)[1:], strict=True):
                counts[f"{left} {right}"][gap[:1]] += 1
        return Spacing({shapes: gaps.most_common(1)[0][0] for shapes, gaps in counts.items()})

    def between(self, tokens: Sequence[str], typed: Sequence[str | None]) -> list[str]:
        """A `typed` gap is kept in `R&D`, but not in `Zoe!`, where the target's custom holds."""
        return [
            gap
            if gap is not None and not (_is_punctuation(left) or _is_punctuation(right))
            else self.gaps.get(f"{left} {right}", _customary(left, right) if gap is None else gap)
            for (left, right), gap in zip(_neighbours(tokens), typed, strict=True)
        ]


def typed_gaps(source: str, tokens: Sequence[str], copies: Sequence[int | None]) -> list[str | None]:
    """The source's gap between two copied neighbours, and around a copied sign that stood alone, such as `&`."""
    before = [*gaps_before(source, tokens), ""]
    alone = {at for at, token in enumerate(tokens) if before[at] and before[at + 1] and _SIGN.fullmatch(token)}
    return [
        before[right] and " " if right is not None and left == right - 1 else " " if alone & {left, right} else None
        for left, right in pairwise(copies)
    ]


def _is_punctuation(shape: str) -> bool:
    return shape[0] in _CLINGING or unicodedata.category(shape[0]) in _OPENING + _CLOSING


def _neighbours(tokens: Sequence[str]) -> Iterator[tuple[str, str]]:
    return pairwise(_shapes(tokens))


def _shapes(tokens: Sequence[str]) -> Iterator[str]:
    """Words are all alike, but for an apostrophe at their edge. Straight quotes open and close in turn."""
    left = Counter(token for token in tokens if token in _QUOTES)
    for token in tokens:
        if token in _QUOTES:
            yield "()"[left[token] % 2] + token
            left[token] -= 1
        elif not any(map(str.isalnum, token)):
            yield token
        elif _UNSPACED.match(token):
            yield "字"
        else:
            yield "'a" if token[0] in "'’" else "a'" if token[-1] in "'’" else "0" if token[0].isdigit() else "a"


def _customary(left: str, right: str) -> str:
    """For neighbours that the targets never had."""
    opens = unicodedata.category(left[0]) in _OPENING or left in ("a'", "¿", "¡")
    closes = unicodedata.category(right[0]) in _CLOSING or right[0] in _CLINGING
    return "" if opens or closes or left == right == "字" else " "
