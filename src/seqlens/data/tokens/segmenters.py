"""The base classes for cutting text into tokens, and the segmenters of characters, symbols and words.

For these three, joining the tokens gives the text back, up to repeated spaces and any lower-casing.
"""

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
    """Loads an array of a fixed shape, such as a picture, that goes into a batch beside an example's tokens."""

    @property
    def field(self) -> str:
        """The array's key in `Batch.sources`."""

    def key(self, example: Example) -> Hashable:
        """Return what identifies the example's array. Examples with equal keys share one."""

    def load(self, example: Example) -> "np.ndarray":
        """Return the example's array, or raise `Unreadable` with the reason why there is none."""


class Segmenter(ABC):
    """Cuts text into tokens and joins tokens into text. It knows nothing of ids, which are the `Tokenizer`'s.

    A subclass provides `split` and `join`. It may be called from several threads at once.

    Attributes:
        learned: What `SegmenterConfig.learn` returned. It is saved with the model.
        reserved: Tokens that are read as special ones, with their ids.
        attachment: What loads an array for each example, if anything does.
        media_shape: The shape of a source that is a picture or a clip, and None for text.
    """

    learned: str = ""
    reserved: ClassVar[Mapping[str, int]] = {}
    attachment: Attachment | None = None
    media_shape: MediaShape | None = None

    @abstractmethod
    def split(self, text: str) -> list[str]:
        """Return the tokens of a text, without a start or end token."""

    @abstractmethod
    def join(self, tokens: Sequence[str]) -> str:
        """Return the text that these tokens spell."""

    def spelling(self, token: str) -> str:
        """Return a token as other programs write it, for exporting a vocabulary."""
        return token

    def label(self, token: str) -> str:
        """Return a token as a person should see it, in a figure or a report."""
        return self.spelling(token)

    def normalize_reference(self, text: str) -> str:
        """Return a reference without what these tokens leave out on purpose, such as capitals, for scoring."""
        return text

    def inventory(self) -> Iterable[str]:
        """Return the tokens that new text may need, even if the training text did not."""
        return ()

    def save_files(self, folder: Path) -> None:  # noqa: B027
        """Write any files that the segmenter needs into a model's folder."""

    def use_files_in(self, folder: Path) -> None:  # noqa: B027
        """Make the segmenter use the files that `save_files` wrote into a model's folder."""


class SegmenterConfig(Part, ABC):
    """The settings of one kind of tokens. Training calls `check`, `learn` and `build`. Loading calls only `build`."""

    units: ClassVar[Units]  # what the tokens count as, for choosing metrics and wording
    sides: ClassVar[tuple[str, ...]] = ("source", "target")  # where this kind may be used
    max_vocabulary: PositiveInt = 50_000
    """Only this many of the commonest tokens are kept. The rest are unknown."""
    min_count: PositiveInt = 1
    """A token that training shows less often than this is unknown."""

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        """Raise an error, or warn, about data that these tokens cannot be made from.

        Args:
            sets: The examples of each data set, by its name. The first is the one to train on.
            learned: What `learn` returned, if the tokens come from another model. Otherwise it is empty.
        """

    def learn(self, texts: Sequence[str]) -> str:
        """Learn from a sample of the training texts, and return the result as a string, which is saved in JSON."""
        return ""

    @abstractmethod
    def build(self, learned: str) -> Segmenter:
        """Return the segmenter, given what `learn` returned."""

    def describe(self) -> str:
        """Return a few words that name these tokens to the user."""
        return self.kind


@final
class Characters(Segmenter):
    """Makes each character a token. With `decompose`, an accent is a character of its own."""

    def __init__(self, decompose: bool) -> None:
        self.decompose = decompose

    def split(self, text: str) -> list[str]:
        if self.decompose:
            text = unicodedata.normalize("NFD", text)
        return list(text)

    def join(self, tokens: Sequence[str]) -> str:
        return unicodedata.normalize("NFC", "".join(tokens))


class CharactersConfig(SegmenterConfig):
    """Each character is a token, spaces included."""

    kind: str = "characters"
    units: ClassVar[Units] = "characters"
    decompose: bool = False
    """Take accents off their letters and Hangul syllables apart (NFD). Outputs are put together again."""

    def build(self, learned: str) -> Segmenter:
        return Characters(self.decompose)

    def describe(self) -> str:
        if self.decompose:
            return "decomposed characters"
        return "characters"


def split_at_spaces(text: str) -> list[str]:
    """Split text at U+0020 only. A no-break space or a form feed is part of its token."""
    return list(filter(None, text.split(" ")))


@final
class Symbols(Segmenter):
    """Cuts text at spaces, and nowhere else."""

    def split(self, text: str) -> list[str]:
        return split_at_spaces(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class SymbolsConfig(SegmenterConfig):
    """A token is whatever stands between spaces: phones, actions, or text that is tokenised already."""

    kind: str = "symbols"
    units: ClassVar[Units] = "symbols"

    def build(self, learned: str) -> Segmenter:
        return Symbols()


@final
class Words(Segmenter):
    """Cuts text into words and punctuation marks.

    Words are bare and punctuation carries the spaces beside it, so no marker has to be reserved: "a, b" gives the
    tokens "a", ", " and "b".
    """

    # Unlike the standard library, `regex` counts combining marks as parts of a word.
    _TOKEN = regex.compile(r"\w+| ?[^\w ] ?")
    _WORD = regex.compile(rf"\w|{SPECIAL_LABELS[UNKNOWN]}")

    def __init__(self, lowercase: bool = False) -> None:
        self.lowercase = lowercase

    def split(self, text: str) -> list[str]:
        text = self.normalize_reference(text)
        single_spaced = " ".join(split_at_spaces(text))
        return self._TOKEN.findall(single_spaced)

    def normalize_reference(self, text: str) -> str:
        if self.lowercase:
            return text.lower()
        return text

    def join(self, tokens: Sequence[str]) -> str:
        pieces = []
        after_word = False
        for token in tokens:
            is_word = self._WORD.match(token) is not None
            if is_word and after_word:
                pieces.append(" ")
            pieces.append(token)
            after_word = is_word
        return re.sub(" +", " ", "".join(pieces)).strip(" ")

    def label(self, token: str) -> str:
        return token.strip(" ")


class WordsConfig(SegmenterConfig):
    """Each word and each punctuation mark is a token."""

    kind: str = "words"
    units: ClassVar[Units] = "words"
    lowercase: bool = False
    """Put the text in lower case. For a target, `evaluate` then compares with the references in lower case too."""

    def build(self, learned: str) -> Segmenter:
        return Words(self.lowercase)
