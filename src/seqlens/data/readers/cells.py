"""Cells that are more than one text: a list of texts, and a source that goes on in a second column."""

import json
from collections.abc import Iterable
from typing import Self

from seqlens.data.readers.cleaning import clean_text


class TextList(str):
    """A cell that holds a list of texts, such as the references for one source.

    It is a string, the list written as JSON, so code that only looks at cells needs no case for it.

    Attributes:
        texts: The texts of the list, cleaned.
    """

    __slots__ = ("texts",)
    texts: tuple[str, ...]

    def __new__(cls, texts: Iterable[str]) -> Self:
        cleaned = tuple(map(clean_text, texts))
        cell = super().__new__(cls, json.dumps(cleaned, ensure_ascii=False))
        cell.texts = cleaned
        return cell

    def strip(self, chars: str | None = None, /) -> Self:
        """Return the cell itself, which stays a list when a row is trimmed."""
        return self


def join_context(source: str, context: str) -> str:
    """Return an instruction followed by its input, where either may be empty.

    A space joins them, so that the same source can be typed as one line for `predict`.
    """
    return " ".join(filter(None, (source, context)))
