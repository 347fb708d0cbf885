"""The other spellings of a character or a word: in another case, without accents, or in its compatibility form."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from seqlens.core.unicode import unicode_pattern

ACCENT = r"[\p{Accent}]"

# What Unicode gives no decomposition for, under its plain spelling.
_TYPOGRAPHIC = {
    "'": "’‘ʼ‚′´",
    '"': "”“„«»",
    "-": "‐‑–—‒―−",
    "/": "⁄",
    "ae": "æ",
    "AE": "Æ",
    "oe": "œ",
    "OE": "Œ",
    "i": "ı",
}
_TO_PLAIN = str.maketrans({form: plain for plain, forms in _TYPOGRAPHIC.items() for form in forms})
_TO_FULL_WIDTH = {code: code + 0xFEE0 for code in range(ord("!"), ord("~") + 1)}
_LETTERS_FOR_CASE = 10
_LETTERS_FOR_LANGUAGE = 20


@dataclass(frozen=True)
class Casing:
    """How the text that a model learned from uses case.

    Attributes:
        is_upper: Whether it is mostly in capitals, as some pronouncing dictionaries are.
        is_turkic: Whether it has a dotted and a dotless i in each case, as Turkish does.
    """

    is_upper: bool
    is_turkic: bool

    @staticmethod
    def of(vocabulary: Iterable[str]) -> "Casing":
        """Judge by the first letters of a vocabulary, which has its commonest tokens first."""
        cased = (letter for token in vocabulary for letter in token if letter.lower() != letter.upper())
        letters = list(islice(cased, _LETTERS_FOR_LANGUAGE))
        commonest = letters[:_LETTERS_FOR_CASE]
        is_upper = 2 * sum(map(str.isupper, commonest)) > len(commonest)
        return Casing(is_upper, is_turkic="ı" in letters or "İ" in letters)

    def usual(self, text: str) -> str:
        """Return a text in the case that the model mostly saw."""
        if self.is_upper:
            return self._upper(text)
        return self._lower(text)

    def unusual(self, text: str) -> str:
        """Return a text in the other case."""
        if self.is_upper:
            return self._lower(text)
        return self._upper(text)

    def _lower(self, text: str) -> str:
        if self.is_turkic:
            text = text.replace("I", "ı")
        return text.replace("İ", "i").lower()

    def _upper(self, text: str) -> str:
        if self.is_turkic:
            text = text.replace("i", "İ")
        return text.upper()


def variants(text: str, casing: Casing) -> Iterator[str]:
    """Yield the other spellings of a character or a word, the nearest first. Some may repeat or equal the text."""
    compatible = unicodedata.normalize("NFKC", text)
    if " " in compatible and " " not in text and not text.isspace():
        compatible = text  # that of ´ is a space with an accent, which would cut a word in two
    plain = compatible.translate(_TO_PLAIN)
    forms = [text, compatible, plain, *_with_fewer_accents(plain)]
    for form in forms:
        yield form
        yield casing.usual(form)
        yield casing.usual(form.casefold())  # ß becomes ss, and ς becomes σ
    for form in forms:
        yield form.capitalize()
        yield casing.unusual(form)
    # The model may know only the typographic or the full-width form of what was typed plainly.
    if not plain.isalpha():
        yield from _TYPOGRAPHIC.get(plain, "")
    yield plain.translate(_TO_FULL_WIDTH)


def _with_fewer_accents(text: str) -> Iterator[str]:
    """Yield a text without each one of its accents, and then without any: ệ gives ê, ẹ and e."""
    if text.isascii() or not any(map(str.isalpha, text)):  # ≠ is no accented =
        return
    decomposed = unicodedata.normalize("NFD", text)
    for accent in unicode_pattern(ACCENT).finditer(decomposed):
        yield unicodedata.normalize("NFC", decomposed[: accent.start()] + decomposed[accent.end() :])
    bare = unicodedata.normalize("NFC", unicode_pattern(ACCENT).sub("", decomposed))
    yield "".join(map(_without_stroke, bare)).translate(_TO_PLAIN)


def _without_stroke(letter: str) -> str:
    """Return the plain letter for one such as ø or ł, whose mark only its Unicode name tells of."""
    name, has_mark, _ = unicodedata.name(letter, "").partition(" WITH ")
    if not has_mark or not letter.isalpha():
        return letter
    try:
        return unicodedata.lookup(name)
    except KeyError:
        return letter
