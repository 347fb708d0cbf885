"""The segmenters that cut text at its spaces, into symbols or words, and how they keep spaces and digits apart."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import final

from seqlens.core.constants import SPECIAL_LABELS, UNKNOWN
from seqlens.core.unicode import unicode_pattern
from seqlens.core.words import SPACE_MARK
from seqlens.data.tokens.segmenters import Segmenter

_LONGEST_RUN = 4  # spaces in one token, so that any depth of indentation is made of known tokens
SPACE_TOKENS = tuple(" " * length for length in range(1, _LONGEST_RUN + 1))


def split_at_spaces(text: str) -> list[str]:
    """Split text at U+0020 only. A no-break space or a form feed is part of its token."""
    return list(filter(None, text.split(" ")))


def single_spaced(text: str) -> str:
    """Return a text with one space for each run of spaces, and none at its ends."""
    return " ".join(split_at_spaces(text))


def has_extra_spaces(text: str) -> bool:
    """Return whether `single_spaced` would change a text."""
    return "  " in text or text.startswith(" ") or text.endswith(" ")


def space_tokens(spaces: str) -> Iterator[str]:
    """Cut a run of spaces into tokens."""
    for start in range(0, len(spaces), _LONGEST_RUN):
        yield spaces[start : start + _LONGEST_RUN]


@final
class Symbols(Segmenter):
    """Cuts text at spaces, and nowhere else."""

    def split(self, text: str) -> list[str]:
        return split_at_spaces(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


@final
class Words(Segmenter):
    """Cuts text into words and punctuation marks.

    Words are bare and punctuation carries the spaces beside it, so no marker has to be reserved: "a, b" gives the
    tokens "a", ", " and "b".
    """

    _TOKEN = r"[\p{Word}]+| ?[^\p{Word} ] ?"
    _WORD = rf"[\p{{Word}}]|{SPECIAL_LABELS[UNKNOWN]}"

    def __init__(self, lowercase: bool = False) -> None:
        self.lowercase = lowercase

    def split(self, text: str) -> list[str]:
        return unicode_pattern(self._TOKEN).findall(single_spaced(self.normalize_reference(text)))

    def normalize_reference(self, text: str) -> str:
        if self.lowercase:
            return text.lower()
        return text

    def join(self, tokens: Sequence[str]) -> str:
        pieces = []
        after_word = False
        for token in tokens:
            is_word = unicode_pattern(self._WORD).match(token) is not None
            if is_word and after_word:
                pieces.append(" ")
            pieces.append(token)
            after_word = is_word
        return single_spaced("".join(pieces))

    def label(self, token: str) -> str:
        return token.strip(" ")


@final
class Verbatim(Segmenter):
    """Makes tokens of extra spaces, of digits or of both, and leaves the text between them to another segmenter.

    These tokens are joined with nothing beside them, so a space next to a digit is a token too: "at 12" gives "at",
    " ", "1" and "2".
    """

    def __init__(self, inner: Segmenter, keep_spaces: bool, split_digits: bool) -> None:
        self._inner = inner
        self._keep_spaces = keep_spaces
        self._split_digits = split_digits
        verbatim = r" {2,}|\A | \Z"
        if split_digits:
            verbatim += r"|\d| (?=\d)|(?<=\d) "
        self._verbatim = re.compile(f"({verbatim})")

    def split(self, text: str) -> list[str]:
        text = self.normalize_reference(text)
        if not self._keep_spaces:
            text = single_spaced(text)
        tokens: list[str] = []
        for piece in self._verbatim.split(text):
            if _is_spaces(piece):
                tokens += space_tokens(piece)
            else:
                tokens += self._inner.split(piece)
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        pieces: list[str] = []
        for is_verbatim, group in groupby(tokens, self._is_verbatim):
            if is_verbatim:
                pieces += group
            else:
                pieces.append(self._inner.join(list(group)))
        text = "".join(pieces)
        if self._keep_spaces:
            return text
        return single_spaced(text)

    def spelling(self, token: str) -> str:
        if _is_spaces(token):
            return SPACE_MARK * len(token)
        return self._inner.spelling(token)

    def label(self, token: str) -> str:
        if _is_spaces(token):
            return self.spelling(token)
        return self._inner.label(token)

    def normalize_reference(self, text: str) -> str:
        return self._inner.normalize_reference(text)

    def inventory(self) -> Iterable[str]:
        if self._keep_spaces:
            return SPACE_TOKENS
        return ()

    def _is_verbatim(self, token: str) -> bool:
        return _is_spaces(token) or (self._split_digits and token.isdecimal())


def _is_spaces(text: str) -> bool:
    return not text.strip(" ")
