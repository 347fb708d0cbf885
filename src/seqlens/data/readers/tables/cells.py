"""Cells that are more than one text: a list of texts, and a source that goes on in a second column."""

from collections.abc import Sequence
from typing import Self

from seqlens.data.readers.tables.table import NO_TEXT

LIST_FOR_TEXT = "a list where text is needed (join tokens with spaces; give each reference a row of its own)"


class TextList(str):
    """A cell that holds a list of texts, which may be the references for one source.

    As a string it reads like any other cell without text, so code that only looks at cells needs no case for it.

    Attributes:
        texts: The texts of the list, as they were given.
    """

    __slots__ = ("texts",)
    texts: Sequence[str]

    def __new__(cls, texts: Sequence[str]) -> Self:
        cell = super().__new__(cls, NO_TEXT)
        cell.texts = texts
        return cell

    def strip(self, chars: str | None = None, /) -> Self:
        """Return the cell itself, which stays a list when a row is trimmed."""
        return self


def join_context(source: str, context: str) -> str:
    """Return an instruction followed by its input, where either may be empty.

    A space joins them, so that the same source can be typed as one line for `predict`.
    """
    return " ".join(filter(None, (source, context)))
