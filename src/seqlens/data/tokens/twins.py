"""Read what a model does not know in a source as its known twin, such as `L` as `l`, or `é` as `e`."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from seqlens.core.unicode import unicode_pattern
from seqlens.data.tokens.segmenters import Segmenter
from seqlens.data.tokens.variants import ACCENT, Casing, variants

Twin = tuple[str, str]  # what was typed, and what is read in its place

_WORD_OR_CHARACTER = r"(?s)[\p{L}\p{M}]+|."
_POWER_OR_FRACTION = r"[\p{No}]"


class Reading(NamedTuple):
    """A text as a model reads it.

    Attributes:
        tokens: The tokens whose ids the model gets.
        typed: The same tokens as they were typed. A character that is read as several is shown as it is read.
        text: The text that `typed` spells.
        twins: Each unknown character or token that was replaced, with its twin.
    """

    tokens: list[str]
    typed: list[str]
    text: str
    twins: Sequence[Twin] = ()


class TwinReader:
    """Cuts text into tokens, with known twins in the place of unknown ones.

    Where tokens spell out any word, as characters and subwords do, characters are replaced before the text is cut.
    Words and symbols are replaced whole.

    Args:
        segmenter: What cuts the text.
        vocabulary: The known tokens, the commonest first.
    """

    def __init__(self, segmenter: Segmenter, vocabulary: Sequence[str]) -> None:
        self._segmenter = segmenter
        self._known = frozenset(vocabulary)
        self._casing = Casing.of(vocabulary)
        self._character_twins: dict[str, str] = {}  # a cache

    def read(self, text: str) -> Reading:
        """Return the tokens of a text. One that is unknown and has no twin stays as it is."""
        tokens = self._segmenter.split(text)
        if self._known.issuperset(tokens):
            return Reading(tokens, tokens, text)
        if self._segmenter.spells_out:
            return self._read_characters(text)
        read = list(map(self._token_twin, tokens))
        return Reading(read, tokens, text, self._twins_among(zip(tokens, read, strict=True)))

    def _twins_among(self, parts: Iterable[Twin]) -> list[Twin]:
        return [(typed, read) for typed, read in parts if typed != read and typed not in self._known]

    def _token_twin(self, token: str) -> str:
        if token in self._known:
            return token
        return next(filter(self._known.__contains__, variants(token, self._casing)), token)

    def _read_characters(self, text: str) -> Reading:
        parts: list[Twin] = []
        follows_digit = False
        for word in unicode_pattern(_WORD_OR_CHARACTER).findall(self._segmenter.normalize(text)):
            if follows_digit and unicode_pattern(_POWER_OR_FRACTION).match(word):
                parts.append((word, word))  # Its twin would turn 10² into 102.
            else:
                parts += self._read_word(word)
            follows_digit = word.isdecimal()
        tokens = self._segmenter.split("".join(read for _, read in parts))

        shown = "".join(typed if len(typed) == len(read) else read for typed, read in parts)
        return Reading(tokens, _respelled(tokens, shown), shown, self._twins_among(parts))

    def _read_word(self, word: str) -> list[Twin]:
        """Return the parts of a word, each with what it is read as."""
        cased = word
        if self._is_in_unusual_case(word):
            # The known letters change case with the unknown ones, or GARDEN could be read as GArDen.
            cased = self._segmenter.normalize(self._casing.usual(word))
            if word[0].isupper() and word[0] in self._known:
                cased = word[0] + cased[1:]  # MARCH is March to a model that knows names
        letters = self._read_letters(cased)
        if len(letters) != len(word):  # as ß is SS in capitals
            return [(word, "".join(letters))]
        return list(zip(word, letters, strict=True))

    def _is_in_unusual_case(self, word: str) -> bool:
        """Return whether a word, after its first letter, is in a case that the model cannot read it in."""
        rest = word[1:]
        if self._casing.is_upper:
            return rest.islower() and not self._known.issuperset(word)
        if not rest.isupper() or word[0].islower():
            return False
        unknown = set(word) - self._known
        return any(self._character_twin(letter).islower() for letter in unknown)

    def _read_letters(self, word: str) -> list[str]:
        """Return what each character of a word is read as, which for an unknown accent on a letter is nothing."""
        letters = list(map(self._character_twin, word))
        accent = unicode_pattern(ACCENT)
        for position in range(1, len(word)):
            if word[0].isalpha() and letters[position] not in self._known and accent.match(letters[position]):
                letters[position] = ""
        return letters

    def _character_twin(self, character: str) -> str:
        if character in self._known:
            return character
        if character not in self._character_twins:
            spellings = map(self._segmenter.normalize, variants(character, self._casing))
            self._character_twins[character] = _first_spelled_with(self._known, spellings) or character
        return self._character_twins[character]


def _first_spelled_with(known: Container[str], spellings: Iterable[str]) -> str | None:
    for spelling in spellings:
        if spelling and all(character in known for character in spelling):
            return spelling
    return None


def _respelled(tokens: Sequence[str], text: str) -> list[str]:
    """Put the characters of a text, one by one, in the place of those of the tokens. White space stays as it is."""
    characters = iter("".join(text.split()))
    return ["".join(old if old.isspace() else next(characters) for old in token) for token in tokens]
