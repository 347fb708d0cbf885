"""What every format comes down to: numbered rows of cells."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator

from seqlens.data.readers.lines import TOO_LONG, TextFile
from seqlens.data.readers.tally import Tally

Row = tuple[int, list[str] | str]  # the line, and its cells or else the reason why it has none
Sample = list[tuple[int, list[str]]]

SAMPLE_ROWS = 500
SAMPLE_CHARACTERS = 1_000_000
SCAN_LINE = re.compile(r"\s*IN:(.*?)\sOUT:(.*)", re.DOTALL)


class Table(ABC):
    name: str
    format_name: str
    names: list[str] | None = None  # where the format itself names the columns, as JSON objects do
    may_have_header = False
    separator: str | None = None  # where a separator inside the text would make a row too wide

    @abstractmethod
    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        """Every row, empty ones too. Only the columns in `used` need to be text."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines of the form "Topic: finding"."""

    @abstractmethod
    def notes(self) -> list[str]: ...


def sample_rows(rows: Iterator[Row], faults: Tally | None = None) -> Sample:
    """The first rows that hold anything, trimmed, from which the header and the columns are decided."""
    sample: Sample = []
    size = 0
    for line, cells in rows:
        if isinstance(cells, str):
            if faults is not None:
                faults.add(cells, line)
        elif any(cells := [cell.strip() for cell in cells]):
            sample.append((line, cells))
            size += sum(map(len, cells)) + len(cells)
            if len(sample) == SAMPLE_ROWS or size > SAMPLE_CHARACTERS:
                break
    return sample


class TextTable(Table):
    def __init__(self, file: TextFile) -> None:
        self.name = file.name
        self.file = file
        self.guesses: list[str] = []  # about the file as a whole

    def describe(self) -> list[str]:
        return [f"Format: {self.format_name}", f"Encoding: {self.file.encoding}"]

    def notes(self) -> list[str]:
        return [f"{self.name}: {guess}" for guess in self.guesses] + self.file.remarks.sentences(self.name)


def _scan_cells(line: str) -> list[str] | str:
    match = SCAN_LINE.fullmatch(line)
    return list(match.groups()) if match else 'not of the form "IN: ... OUT: ..."'


def _label_cells(line: str) -> list[str]:
    """The text comes first, since it is the source."""
    label, *text = line.split(maxsplit=1)
    return ["".join(text), label]


LINE_FORMATS: dict[str, tuple[str, Callable[[str], list[str] | str]]] = {
    "bars": ("source ||| target", lambda line: line.split("|||")),
    "scan": ("IN: source OUT: target", _scan_cells),
    "label": ("a label, a space and a text, of which the text is column 1", _label_cells),
    "text": ("plain text, one example a line", lambda line: [line]),
}


class LineTable(TextTable):
    def __init__(self, file: TextFile, format: str, header: bool | None) -> None:
        super().__init__(file)
        self.format_name, self._split = LINE_FORMATS[format]
        self.may_have_header = format == "bars" or (bool(header) and format != "scan")
        self.separator = "|||" if format == "bars" else None

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for number, line in enumerate(self.file, 1):
            yield number, TOO_LONG if line is None else self._split(line) if line.strip() else []
