"""What a user can say about a file, and what a model remembers of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from seqlens.core.errors import SeqlensError

Format = Literal["tsv", "csv", "jsonl", "json", "xlsx", "bars", "scan", "babi", "label", "text"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is worked out from the file itself."""

    source: Sequence[str | int] | str | int | None = None
    """The column of inputs: its name, or its number from 1. Give two for a model with two sources."""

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

    @property
    def columns(self) -> dict[str, str | int]:
        """Those that are asked for, by their roles."""
        sources = [self.source] if isinstance(self.source, str | int | None) else list(self.source)
        if len(sources) > 2:
            raise SeqlensError(f"A model reads one source or two, and --source is given {len(sources)} times.")
        asked = dict(zip(("source", "second_source"), sources, strict=False))
        asked |= {"target": self.target, "features": self.features}
        return {role: choice for role, choice in asked.items() if choice is not None}


@dataclass(frozen=True)
class Columns:
    """The columns that were read: names where the file has a header, else numbers from 1."""

    source: str | int = 1
    target: str | int | None = 2
    features: str | int | None = None
    second_source: str | int | None = None
    own_target: bool = False  # each source is its own target
    files: bool = False  # each source is a path
    usual: dict[str, str] = field(default_factory=dict, compare=False)  # by role, for a header without the names above

    @property
    def names(self) -> dict[str, str]:
        """By role."""
        own = {role: getattr(self, role) for role in ("source", "second_source", "target")}
        return {role: name for role, name in own.items() if isinstance(name, str)} | self.usual
