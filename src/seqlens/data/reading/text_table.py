"""Tables that are text files, and the formats in which one line is one row."""

import re
from collections.abc import Callable, Collection, Iterator

from seqlens.data.reading.lines import TOO_LONG, TextFile
from seqlens.data.reading.table import Row, Table

SCAN_LINE = re.compile(r"\s*IN:(.*?)\sOUT:(.*)", re.DOTALL)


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
