"""Cutting text into tokens, by rules that need no knowledge of the language."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import regex

from seqlens.core.predictor import Units
from seqlens.data.splits import Side

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[\w--{UNSPACED}]"
_ENDING = r"(?i:s|t|m|d|ll|re|ve)\b"  # English: woman 's, don 't. Other apostrophes end a word: l' eau
_TOKEN = regex.compile(
    rf"""(?:https?://|www\.)\S*[\w/]
    | (?<=\w)['’]{_ENDING}
    | {_LETTER}++ (?: (?:[-.@]|(?<=\d)[,:/](?=\d)) {_LETTER}++ )*+ (?: ['’](?={_LETTER})(?!{_ENDING}) )?
    | (?=\w)\X
    | ["'] | (\X)\1*""",
    regex.VERBOSE | regex.V1,
)


def split(text: str, units: Units) -> list[str]:
    if units == "characters":
        return list(text)
    return text.split() if units == "symbols" else list(chain.from_iterable(map(_split_word, text.split())))


@lru_cache(maxsize=500_000)
def _split_word(word: str) -> tuple[str, ...]:
    return (word,) if word.isascii() and word.isalnum() else tuple(match[0] for match in _TOKEN.finditer(word))


def gaps_before(text: str, tokens: Sequence[str]) -> list[str]:
    """The spacing before each token."""
    gaps, position = [], 0
    for token in tokens:
        start = text.index(token, position)
        gaps.append(text[position:start])
        position = start + len(token)
    return gaps


def choose_units(texts: Sequence[str]) -> Units:
    """Characters for single words that seldom recur; symbols for a small closed set, such as phonemes."""
    side = Side.of(texts)
    if side.words < 1.5:
        return "characters" if side.novelty > 0.05 and not regex.search(UNSPACED, "".join(side.alphabet)) else "words"
    cased_or_punctuated = any(text[0].isupper() != text.isupper() or text[-1] in ".!?" for text in texts)
    return "symbols" if side.distinct_words <= 1000 and side.novelty < 0.05 and not cased_or_punctuated else "words"
