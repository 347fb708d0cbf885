"""The base class for cutting text into tokens, and the segmenters of characters and of labels."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol, final

from seqlens.core.examples import Example
from seqlens.core.media_shape import MediaShape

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


@final
class Labels(Segmenter):
    """Makes the whole text one token."""

    def split(self, text: str) -> list[str]:
        if not text:
            return []
        return [text]

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)
