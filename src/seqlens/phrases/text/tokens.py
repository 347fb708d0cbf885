"""Cutting text into tokens, by rules that need no knowledge of the language."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import regex

from seqlens.core.predictor import Units
from seqlens.core.scripts import COMMON_UNSPACED_SCRIPTS
from seqlens.data.splits import TextStatistics

# The scripts that put no spaces between words. Each of their characters is a token.
UNSPACED_SCRIPT = rf"[{COMMON_UNSPACED_SCRIPTS}]"
_LETTER = rf"[\w--{UNSPACED_SCRIPT}]"
_ENGLISH_CLITIC = r"(?i:s|t|m|d|ll|re|ve)\b"
_TOKEN = regex.compile(
    rf"""(?:https?://|www\.)\S*[\w/]                       # a web address
    | (?<=\w)['’]{_ENGLISH_CLITIC}                         # an English clitic: woman 's, don 't
    | {_LETTER}++                                          # a word,
      (?: (?:[-.@]|(?<=\d)[,:/](?=\d)) {_LETTER}++ )*+     # with its inner punctuation: t-shirt, a@b.org, 3,5
      (?: ['’](?={_LETTER})(?!{_ENGLISH_CLITIC}) )?        # and any other apostrophe before a letter: l' eau
    | (?=\w)\X                                             # one character of an unspaced script
    | ["']                                                 # a straight quote
    | (\X)\1*                                              # any other character, with its repeats: ...
    """,
    regex.VERBOSE | regex.V1,
)

_SINGLE_WORD_LENGTH = 1.5  # texts with fewer words than this on average are taken for single words
_OPEN_VOCABULARY_NOVELTY = 0.05  # the share of words seen only once, above which the vocabulary is taken to be open
_MAX_SYMBOLS = 1000


def tokenize(text: str, units: Units) -> list[str]:
    """Cut a text into characters, into symbols between spaces, or into words with their punctuation split off."""
    if units == "characters":
        return list(text)
    if units == "symbols":
        return text.split()
    return list(chain.from_iterable(map(_tokenize_word, text.split())))


@lru_cache(maxsize=500_000)
def _tokenize_word(word: str) -> tuple[str, ...]:
    if word.isascii() and word.isalnum():
        return (word,)
    return tuple(match[0] for match in _TOKEN.finditer(word))


def gaps_before(text: str, tokens: Sequence[str]) -> list[str]:
    """Return what stands in `text` between each of its tokens and the token before."""
    gaps = []
    position = 0
    for token in tokens:
        start = text.index(token, position)
        gaps.append(text[position:start])
        position = start + len(token)
    return gaps


def choose_units(texts: Sequence[str]) -> Units:
    """Choose the tokens for one side of the data.

    Single words that seldom recur are cut into characters. A small closed set, such as phonemes, is cut into symbols.
    Everything else is cut into words.
    """
    side = TextStatistics.of(texts)
    if side.lacks_spaces:
        return "words"
    if side.words < _SINGLE_WORD_LENGTH:
        is_unspaced = regex.search(UNSPACED_SCRIPT, "".join(side.alphabet))
        if side.novelty > _OPEN_VOCABULARY_NOVELTY and not is_unspaced:
            return "characters"
        return "words"
    has_sentences = any(map(_looks_like_a_sentence, filter(None, texts)))
    is_closed_set = side.distinct_words <= _MAX_SYMBOLS and side.novelty < _OPEN_VOCABULARY_NOVELTY
    if is_closed_set and not has_sentences:
        return "symbols"
    return "words"


def _looks_like_a_sentence(text: str) -> bool:
    has_mixed_case = text[0].isupper() != text.isupper()
    return has_mixed_case or text[-1] in ".!?"
