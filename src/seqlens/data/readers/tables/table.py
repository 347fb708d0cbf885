"""The base class of all readers, which give numbered rows of cells, and the readers of formats with a row a line."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from seqlens.data.readers.text.lines import TOO_LONG, TextFile
from seqlens.data.readers.text.tally import Tally

Row = tuple[int, list[str] | str]  # the line, and its cells or else the reason why it has none
Sample = list[tuple[int, list[str]]]  # the line and the cells of each of the first rows

SAMPLE_ROWS = 500
SAMPLE_CHARACTERS = 1_000_000
NO_TEXT = "[...]"  # what stands for a list, a picture or the like in a column that is not read
SCAN_LINE = re.compile(r"\s*IN:(.*?)\sOUT:(.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Unusable:
    """A cell that holds no text. If its column is used, the row is skipped for the `reason`. If not, it is `shown`."""

    reason: str
    shown: str = NO_TEXT


UNTRANSLATED = Unusable("not translated", shown="")


def usable_cells(cells: Sequence[str | Unusable], used: Collection[int]) -> list[str] | str:
    """Return the text of the cells, or the reason why one of those at the indices `used` has none."""
    texts = []
    for index, cell in enumerate(cells):
        if isinstance(cell, str):
            texts.append(cell)
        elif index in used:
            return cell.reason
        else:
            texts.append(cell.shown)
    return texts


class Table(ABC):
    """The reader of one format. It gives rows of cells, and knows nothing of sources and targets.

    Attributes:
        name: The file's name, for messages.
        format_name: The format's name, for the user.
        names: The names of the columns, where the format itself gives them, as JSON objects do.
        may_have_header: Whether a row may hold the names of the columns.
        separator: What stands between cells, where the same inside a text would make its row too wide.
        unit: What the number of a row counts.
        names_are_languages: Whether each column is a language, named by its code, with the source language first.
        may_lack_translations: Whether a cell is unusable only where it has no translation yet.
        joins_cells: Whether a cell is put together from several parts of its line, by a guess at what they are.
    """

    name: str
    format_name: str
    names: list[str] | None = None
    may_have_header = False
    separator: str | None = None
    unit = "line"
    names_are_languages = False
    may_lack_translations = False
    joins_cells = False

    @abstractmethod
    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        """Read the file from its start, and yield every row, the header and empty rows included.

        Args:
            used: The indices of the columns that will be read. Only those need to hold text.

        Yields:
            The row's line number from 1, and either its cells or a string that says why it has none.
        """

    @abstractmethod
    def describe(self) -> list[str]:
        """Return how the file was understood, as lines of the form "Topic: finding"."""

    @abstractmethod
    def notes(self) -> list[str]:
        """Return a sentence for each guess about the file, and for each oddity that the latest pass met."""


def sample_rows(rows: Iterator[Row], faults: Tally | None = None, scale: int = 1) -> Sample:
    """Return the first rows that hold any text, with their cells trimmed. They decide the header and the columns.

    The rows among them that have no cells are added to `faults`. `scale` multiplies the size of the sample.
    """
    sample: Sample = []
    size = 0
    for line, cells in rows:
        if isinstance(cells, str):
            if faults is not None:
                faults.add(cells, line)
            continue
        cells = [cell.strip() for cell in cells]
        if any(cells):
            sample.append((line, cells))
            size += sum(map(len, cells)) + len(cells)
            if len(sample) == scale * SAMPLE_ROWS or size > scale * SAMPLE_CHARACTERS:
                break
    return sample


class TextTable(Table):
    """The base class of the readers of text files, which is all but those of workbooks, Parquet and Arrow."""

    def __init__(self, file: TextFile) -> None:
        self.name = file.name
        self.file = file
        self.guesses: list[str] = []  # notes about the file as a whole

    def describe(self) -> list[str]:
        return [f"Format: {self.format_name}", f"Encoding: {self.file.encoding}"]

    def notes(self) -> list[str]:
        guesses = [f"{self.name}: {guess}" for guess in self.guesses]
        return guesses + self.file.remarks.sentences(self.name)


def _scan_cells(line: str) -> list[str] | str:
    match = SCAN_LINE.fullmatch(line)
    if match is None:
        return 'not of the form "IN: ... OUT: ..."'
    return list(match.groups())


def _label_cells(line: str) -> list[str]:
    """Split "label text" into its cells. The text comes first, since it is the source."""
    label, *text = line.split(maxsplit=1)
    return ["".join(text), label]


# For each format with one row a line: its name for the user, and the function that splits a line into cells.
LINE_FORMATS: dict[str, tuple[str, Callable[[str], list[str] | str]]] = {
    "bars": ("source ||| target", lambda line: line.split("|||")),
    "scan": ("IN: source OUT: target", _scan_cells),
    "label": ("a label, a space and a text, of which the text is column 1", _label_cells),
    "text": ("plain text, one example a line", lambda line: [line]),
}


class LineTable(TextTable):
    """A table in one of the `LINE_FORMATS`."""

    def __init__(self, file: TextFile, format: str, header: bool | None) -> None:
        super().__init__(file)
        self.format_name, self._split_line = LINE_FORMATS[format]
        if format == "bars":
            self.may_have_header = True
            self.separator = "|||"
        elif format != "scan":
            self.may_have_header = bool(header)

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for number, line in enumerate(self.file, 1):
            if line is None:
                yield number, TOO_LONG
            elif line.strip():
                yield number, self._split_line(line)
            else:
                yield number, []
