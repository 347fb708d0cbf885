"""Subwords merged into the words that a reader sees."""

import regex

from seqlens.core.trace import Tokens
from seqlens.core.words import NO_WORD

SPACE_MARK = "▁"
CONTINUED = "⋯"  # labels a token that holds only later bytes of a character
# Scripts without spaces are left as the tokenizer cut them: a whole sentence would be one word.
_LETTER = regex.compile(r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]", regex.V1)


def merged(tokens: Tokens, row: int) -> tuple[list[int], list[str]]:
    """For each token the word that it joins, and the words. Punctuation and special tokens stand alone."""
    groups: list[int] = []
    texts: list[str] = []
    previous = NO_WORD
    for label, word in zip(tokens.labels[row], tokens.words[row], strict=True):
        text = "" if label == CONTINUED else label if word == NO_WORD else label.removeprefix(SPACE_MARK).strip(" ")
        if word == previous != NO_WORD and (not text or not texts[-1] or _joins(texts[-1], text)):
            texts[-1] += text
        else:
            texts.append(text)
        groups.append(len(texts) - 1)
        previous = word
    return groups, texts


def _joins(before: str, after: str) -> bool:
    return bool(_LETTER.match(before[-1]) and _LETTER.match(after))
