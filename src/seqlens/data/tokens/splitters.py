"""Ways of cutting text into tokens. Joining the tokens gives the text back, up to repeated spaces."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, final

import regex
from pydantic import PositiveInt

from seqlens.core.predictor import Units
from seqlens.core.registry import Part
from seqlens.core.special import SPECIAL_LABELS, UNKNOWN


class Splitter(ABC):
    learned: str = ""  # what was learned from text, in a form that JSON can hold

    @abstractmethod
    def split(self, text: str) -> list[str]: ...

    @abstractmethod
    def join(self, tokens: Sequence[str]) -> str: ...

    def spelling(self, token: str) -> str:
        """The token as other programs write it."""
        return token

    def label(self, token: str) -> str:
        """The token as a reader should see it."""
        return self.spelling(token)

    def inventory(self) -> Iterable[str]:
        """Tokens that new text may need even if the training text did not."""
        return ()


class SplitterConfig(Part, ABC):
    units: ClassVar[Units]
    max_vocabulary: PositiveInt = 50_000
    """Only this many of the commonest tokens are kept. The rest are unknown."""

    def learn(self, texts: Sequence[str]) -> str:
        return ""

    @abstractmethod
    def build(self, learned: str) -> Splitter: ...

    def describe(self) -> str:
        return self.kind


@final
class Characters(Splitter):
    def __init__(self, decompose: bool) -> None:
        self.decompose = decompose

    def split(self, text: str) -> list[str]:
        return list(unicodedata.normalize("NFD", text) if self.decompose else text)

    def join(self, tokens: Sequence[str]) -> str:
        return unicodedata.normalize("NFC", "".join(tokens))


class CharactersConfig(SplitterConfig):
    kind: str = "characters"
    units: ClassVar[Units] = "characters"
    decompose: bool = False
    """Take accents off their letters and Hangul syllables apart (NFD). Outputs are put together again."""

    def build(self, learned: str) -> Splitter:
        return Characters(self.decompose)

    def describe(self) -> str:
        return "decomposed characters" if self.decompose else "characters"


def split_at_spaces(text: str) -> list[str]:
    """Only U+0020 separates: a no-break space or a form feed is part of its token."""
    return list(filter(None, text.split(" ")))


@final
class Symbols(Splitter):
    def split(self, text: str) -> list[str]:
        return split_at_spaces(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class SymbolsConfig(SplitterConfig):
    """Whatever stands between spaces: phones, actions, or text that is tokenised already."""

    kind: str = "symbols"
    units: ClassVar[Units] = "symbols"

    def build(self, learned: str) -> Splitter:
        return Symbols()


@final
class Words(Splitter):
    """Words are bare and punctuation carries the spaces beside it, so no marker has to be reserved."""

    # Unlike the standard library, `regex` counts combining marks as parts of a word.
    _TOKEN = regex.compile(r"\w+| ?[^\w ] ?")
    _WORD = regex.compile(rf"\w|{SPECIAL_LABELS[UNKNOWN]}")

    def split(self, text: str) -> list[str]:
        return self._TOKEN.findall(" ".join(split_at_spaces(text)))

    def join(self, tokens: Sequence[str]) -> str:
        pieces, after_word = [], False
        for token in tokens:
            is_word = self._WORD.match(token) is not None
            pieces.append(f" {token}" if is_word and after_word else token)
            after_word = is_word
        return re.sub(" +", " ", "".join(pieces)).strip(" ")

    def label(self, token: str) -> str:
        return token.strip(" ")


class WordsConfig(SplitterConfig):
    kind: str = "words"
    units: ClassVar[Units] = "words"

    def build(self, learned: str) -> Splitter:
        return Words()
