"""What a user can say about a file, and what a model remembers of it."""

from dataclasses import dataclass
from typing import Literal

Format = Literal["tsv", "csv", "jsonl", "json", "xlsx", "bars", "scan", "label", "text"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is worked out from the file itself."""

    source: str | int | None = None
    """The column of inputs: its name, or its number from 1."""

    target: str | int | None = None
    """The column of outputs: its name, or its number from 1."""

    features: str | int | None = None
    """A column of tags that go with each input: its name, or its number from 1."""

    format: Format | None = None
    """The layout of the file, where it is not recognised."""

    encoding: str | None = None
    """The text encoding, such as cp1251. UTF-8, UTF-16 and Windows-1252 are recognised."""

    header: bool | None = None
    """Whether the first row names the columns."""

    separator: str | None = None
    """The character between cells, or the word tab."""

    quoting: bool | None = None
    """Whether double quotes around a cell are a spreadsheet's, and so not part of the text."""

    sheet: str | int | None = None
    """The sheet of a workbook: its name, or its number from 1."""


@dataclass(frozen=True)
class Columns:
    """The columns that were read: names where the file has a header, else numbers from 1."""

    source: str | int = 1
    target: str | int | None = 2
    features: str | int | None = None
