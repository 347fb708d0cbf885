"""Ways of cutting text into tokens. Joining the tokens gives the text back, up to repeated spaces."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol, final

import regex
from pydantic import PositiveInt

from seqlens.core.constants import SPECIAL_LABELS, UNKNOWN
from seqlens.core.examples import Example
from seqlens.core.media_shape import MediaShape
from seqlens.core.predictor import Units
from seqlens.core.registry import Part

if TYPE_CHECKING:
    import numpy as np


class Attachment(Protocol):
    """An array of a fixed shape that goes into a batch beside an example's tokens."""

    @property
    def field(self) -> str:
        """Its name in the batch."""

    def key(self, example: Example) -> Hashable:
        """Examples with equal keys share one array."""

    def load(self, example: Example) -> "np.ndarray":
        """May raise `Unreadable`."""


class Segmenter(ABC):
    learned: str = ""  # what was learned from text, in a form that JSON can hold
    reserved: ClassVar[Mapping[str, int]] = {}  # tokens that are read as special ones
    attachment: Attachment | None = None
    media_shape: MediaShape | None = None  # of a source that is no text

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

    def normalize_reference(self, text: str) -> str:
        """Without what these tokens leave out on purpose."""
        return text

    def inventory(self) -> Iterable[str]:
        """Tokens that new text may need even if the training text did not."""
        return ()

    def keep_in(self, folder: Path) -> None:  # noqa: B027
        """Write any files that it needs into a model's folder."""

    def find_in(self, folder: Path) -> None:  # noqa: B027
        """Use those files from now on."""


class SegmenterConfig(Part, ABC):
    units: ClassVar[Units]
    sides: ClassVar[tuple[str, ...]] = ("source", "target")
    max_vocabulary: PositiveInt = 50_000
    """Only this many of the commonest tokens are kept. The rest are unknown."""
    min_count: PositiveInt = 1
    """A token that training shows less often than this is unknown."""

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        """Refuse data that these tokens cannot be made from. The sets go by name, and the first is trained on.

        Nothing is `learned` yet, unless the tokens come from another model.
        """

    def learn(self, texts: Sequence[str]) -> str:
        return ""

    @abstractmethod
    def build(self, learned: str) -> Segmenter: ...

    def describe(self) -> str:
        return self.kind


@final
class Characters(Segmenter):
    def __init__(self, decompose: bool) -> None:
        self.decompose = decompose

    def split(self, text: str) -> list[str]:
        return list(unicodedata.normalize("NFD", text) if self.decompose else text)

    def join(self, tokens: Sequence[str]) -> str:
        return unicodedata.normalize("NFC", "".join(tokens))


class CharactersConfig(SegmenterConfig):
    kind: str = "characters"
    units: ClassVar[Units] = "characters"
    decompose: bool = False
    """Take accents off their letters and Hangul syllables apart (NFD). Outputs are put together again."""

    def build(self, learned: str) -> Segmenter:
        return Characters(self.decompose)

    def describe(self) -> str:
        return "decomposed characters" if self.decompose else "characters"


def split_at_spaces(text: str) -> list[str]:
    """Only U+0020 separates: a no-break space or a form feed is part of its token."""
    return list(filter(None, text.split(" ")))


@final
class Symbols(Segmenter):
    def split(self, text: str) -> list[str]:
        return split_at_spaces(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class SymbolsConfig(SegmenterConfig):
    """Whatever stands between spaces: phones, actions, or text that is tokenised already."""

    kind: str = "symbols"
    units: ClassVar[Units] = "symbols"

    def build(self, learned: str) -> Segmenter:
        return Symbols()


@final
class Words(Segmenter):
    """Words are bare and punctuation carries the spaces beside it, so no marker has to be reserved."""

    # Unlike the standard library, `regex` counts combining marks as parts of a word.
    _TOKEN = regex.compile(r"\w+| ?[^\w ] ?")
    _WORD = regex.compile(rf"\w|{SPECIAL_LABELS[UNKNOWN]}")

    def __init__(self, lowercase: bool = False) -> None:
        self.lowercase = lowercase

    def split(self, text: str) -> list[str]:
        return self._TOKEN.findall(" ".join(split_at_spaces(self.normalize_reference(text))))

    def normalize_reference(self, text: str) -> str:
        return text.lower() if self.lowercase else text

    def join(self, tokens: Sequence[str]) -> str:
        pieces, after_word = [], False
        for token in tokens:
            is_word = self._WORD.match(token) is not None
            pieces.append(f" {token}" if is_word and after_word else token)
            after_word = is_word
        return re.sub(" +", " ", "".join(pieces)).strip(" ")

    def label(self, token: str) -> str:
        return token.strip(" ")


class WordsConfig(SegmenterConfig):
    kind: str = "words"
    units: ClassVar[Units] = "words"
    lowercase: bool = False
    """For a target, `evaluate` then compares with the references in lower case."""

    def build(self, learned: str) -> Segmenter:
        return Words(self.lowercase)
