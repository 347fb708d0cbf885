"""The options for reading a file, and the record of its columns that a model keeps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import by_interface, reading_option

Format = Literal[
    "tsv", "csv", "jsonl", "json", "xlsx", "parquet", "arrow", "tmx", "xliff", "po",
    "lexicon", "bars", "scan", "babi", "label", "text",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is worked out from the file itself.

    Args:
        source: The column of inputs: its name, or its number from 1. Give two for a model with two sources.
        target: The column of outputs: its name, or its number from 1.
        features: A column of tags that go with each input: its name, or its number from 1.
        format: The layout of the file, where it is not recognised.
        encoding: The text encoding, such as cp1250. Without it, text that is not UTF-8 is read by a guess.
        header: Whether the first row names the columns.
        separator: The character between cells, or the word tab.
        quoting: Whether double quotes around a cell are a spreadsheet's, and so not part of the text.
        sheet: The sheet of a workbook: its name, or its number from 1.
        keep_empty: Whether an empty target is an answer. If not, its row is skipped.
    """

    source: Sequence[str | int] | str | int | None = None
    target: str | int | None = None
    features: str | int | None = None
    format: Format | None = None
    encoding: str | None = None
    header: bool | None = None
    separator: str | None = None
    quoting: bool | None = None
    sheet: str | int | None = None
    keep_empty: bool | None = None

    def __post_init__(self) -> None:
        # NumPy's integers and booleans become Python's, which the readers test for by type and by identity.
        for name in ("source", "target", "features", "sheet"):
            object.__setattr__(self, name, _with_python_integers(getattr(self, name)))
        for name in ("header", "quoting", "keep_empty"):
            value = getattr(self, name)
            if value in (True, False) or str(value).lower() in ("true", "yes"):  # release 0.1 read those rightly
                object.__setattr__(self, name, bool(value))
            elif value is not None:  # "no" would count as true
                raise SeqlensError(f"{reading_option(name)} must be True, False or None, not {value!r}.")

    @property
    def columns(self) -> dict[str, str | int]:
        """The columns that these options ask for, by role: "source", "second_source", "target" or "features"."""
        sources = [self.source] if isinstance(self.source, str | int | None) else list(self.source)
        if len(sources) > 2:
            count = len(sources)
            fault = by_interface(f"--source is given {count} times", f"`source` names {count} columns")
            raise SeqlensError(f"A model reads one source or two, and {fault}.")
        choices = dict(zip(("source", "second_source"), sources, strict=False))
        choices["target"] = self.target
        choices["features"] = self.features
        return {role: choice for role, choice in choices.items() if choice is not None}

    def keeps_empty(self, remembered: "Columns | None") -> bool:
        """Return whether an empty target is an answer: as these options say, or else as the model remembers."""
        if self.keep_empty is not None:
            return self.keep_empty
        return remembered is not None and remembered.keep_empty


def read_options(reading: object) -> ReadOptions:
    """Return the options that a function was given as `reading`, or the usual ones if it was given none."""
    if not reading:
        return ReadOptions()
    if not isinstance(reading, ReadOptions):
        raise SeqlensError(f"The options for reading must be a `seqlens.ReadOptions(...)`, not {reading!r}.")
    return reading


def _with_python_integers(choice: object) -> object:
    if isinstance(choice, Integral):
        return int(choice)
    if isinstance(choice, tuple):
        return tuple(map(_with_python_integers, choice))
    if isinstance(choice, Iterable) and not isinstance(choice, str):
        return list(map(_with_python_integers, choice))
    return choice


@dataclass(frozen=True)
class Columns:
    """The columns that were read: names where the file has a header, and otherwise numbers from 1.

    A model stores those of its training data, so that it can find the same columns in other files.

    Attributes:
        source: The column of inputs.
        target: The column of outputs, if there is one.
        features: The column of tags, if there is one.
        second_source: The second column of inputs, for a model with two.
        own_target: Whether each source is its own target, as for a language model.
        files: Whether each source is the path of a picture or a clip.
        usual: Column names by role, to try in a header that lacks the names above.
        keep_empty: Whether an empty target is an answer.
        context: A column whose text follows the source's, as an input follows its instruction.
        more_references: Whether columns that are named like the target, as `ref1` is like `ref0`, hold references.
        by_number: Whether the numbers above record a choice. They do not if the data was two texts and no more.
        json_sources: Whether the sources are themselves JSON, so that a line of JSON is an input and not a record.
    """

    source: str | int = 1
    target: str | int | None = 2
    features: str | int | None = None
    second_source: str | int | None = None
    own_target: bool = False
    files: bool = False
    usual: dict[str, str] = field(default_factory=dict, compare=False)
    keep_empty: bool = False
    context: str | int | None = None
    more_references: bool = field(default=False, compare=False)
    by_number: bool = field(default=True, compare=False)
    json_sources: bool = field(default=False, compare=False)

    @property
    def names(self) -> dict[str, str]:
        """The names of the source and target columns, by role. A name in `usual` takes precedence."""
        columns = {"source": self.source, "second_source": self.second_source, "target": self.target}
        names = {role: name for role, name in columns.items() if isinstance(name, str)}
        return names | self.usual
