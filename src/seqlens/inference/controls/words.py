"""Finding words and tokens in text, in scripts with and without spaces."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from seqlens.core.unicode import unicode_pattern
from seqlens.core.words import SPACE_MARK
from seqlens.inference.terms import LETTER

_WORD = rf"(?:{LETTER})+|[\p{{Unspaced}}]"
_UNIT = rf"(?:{LETTER})+|\S"
_WORDS_IN_UNSPACED_CHARACTER = 0.6


class Place(NamedTuple):
    """A stretch of a text, by the offsets of its characters."""

    start: int
    end: int

    def overlaps(self, other: "Place") -> bool:
        return self.start < other.end and other.start < self.end

    def of(self, text: str) -> str:
        return text[self.start : self.end]


def words(text: str) -> list[Place]:
    """Return the places of a text's words. In a script without spaces, each character counts as one."""
    return [Place(*found.span()) for found in unicode_pattern(_WORD).finditer(text)]


def words_and_marks(text: str) -> list[Place]:
    return [Place(*found.span()) for found in unicode_pattern(_UNIT).finditer(text)]


def count_words(text: str) -> float:
    """Estimate how many words a text has, in any script."""
    return sum(_WORDS_IN_UNSPACED_CHARACTER if is_unspaced(word.of(text)) else 1 for word in words(text))


def is_unspaced(text: str) -> bool:
    """Return whether a text begins with a character of a script that has no spaces between its words."""
    return unicode_pattern(r"[\p{Unspaced}]").match(text) is not None


def is_inside_word(text: str, offset: int) -> bool:
    """Return whether the characters on both sides of an offset belong to one word."""
    is_letter = unicode_pattern(LETTER).match
    return offset > 0 and bool(is_letter(text, offset - 1) and is_letter(text, offset))


def occurrences(phrase: str, text: str, ignore_case: bool = False) -> Iterator[Place]:
    """Yield each place at which a text has a phrase as whole words. The places may overlap."""
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    for found in re.finditer(f"(?=({re.escape(phrase)}))", text, flags):
        place = Place(*found.span(1))
        if not is_inside_word(text, place.start) and not is_inside_word(text, place.end):
            yield place


def starts_sentence(text: str, offset: int) -> bool:
    """Return whether no word of its sentence comes before an offset."""
    for character in reversed(text[:offset]):
        if character.isalnum():
            return False
        if character in ".!?\n。！？":
            return True
    return True


def token_places(text: str, tokens: Sequence[str]) -> list[Place]:
    """Return where each token, as a reader sees it, stands in a text. One that is not in it has an empty place."""
    offsets = [offset for offset, character in enumerate(text) if not character.isspace() and character != SPACE_MARK]
    typed = [text[offset].lower() for offset in offsets]
    pieces = ["".join(token.replace(SPACE_MARK, " ").split()) for token in tokens]
    spelled = [character.lower() for piece in pieces for character in piece]

    offset_of = dict(enumerate(offsets))  # by the index in `spelled`
    if spelled[: len(typed)] != typed:  # a tokenizer may normalise, or name what it does not know
        blocks = SequenceMatcher(None, spelled, typed, autojunk=len(typed) > 1000).get_matching_blocks()
        offset_of = {first + step: offsets[second + step] for first, second, size in blocks for step in range(size)}

    places = []
    index = 0
    end = 0
    for piece in pieces:
        found = [offset_of[each] for each in range(index, index + len(piece)) if each in offset_of]
        index += len(piece)
        start = end
        if found:
            start = found[0]
            end = found[-1] + 1
        places.append(Place(start, end))
    return places
