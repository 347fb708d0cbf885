"""The base classes for cutting text into tokens, and the segmenter of characters."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol, final

from pydantic import PositiveInt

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
        spells_out: Whether a word that is no token is cut into smaller ones, down to its characters.
        attachment: What loads an array for each example, if anything does.
        media_shape: The shape of a source that is a picture or a clip, and None for text.
    """

    learned: str = ""
    reserved: ClassVar[Mapping[str, int]] = {}
    spells_out: ClassVar[bool] = False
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

    def normalize(self, text: str) -> str:
        """Return a text in the Unicode form that its tokens are in."""
        return text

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

    def learn_more(self, learned: str, texts: Sequence[str]) -> str:
        """Add to what `learn` returned, for fine-tuning. Text that was known before must be cut as it was."""
        return learned

    @abstractmethod
    def build(self, learned: str) -> Segmenter:
        """Return the segmenter, given what `learn` returned."""

    def describe(self) -> str:
        """Return a few words that name these tokens to the user."""
        return self.kind


@final
class Characters(Segmenter):
    """Makes each character a token. With `decompose`, an accent is a character of its own."""

    spells_out = True

    def __init__(self, decompose: bool) -> None:
        self.decompose = decompose

    def normalize(self, text: str) -> str:
        if self.decompose:
            return unicodedata.normalize("NFD", text)
        return text

    def split(self, text: str) -> list[str]:
        return list(self.normalize(text))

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
