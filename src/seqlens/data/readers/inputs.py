"""Read the lines that a model is to answer: exactly one result for each line, as soon as it has arrived."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from unicodedata import normalize

from seqlens.core.examples import Example
from seqlens.data.readers.options import Columns
from seqlens.data.readers.text.lines import TOO_LONG, TextFile
from seqlens.data.readers.text.streams import ByteSource

_CHUNK_LINES = 4096


@dataclass(frozen=True, slots=True)
class InputLine:
    """One line of input, with its number. `example` is None for an empty line, and for one with a `problem`."""

    line: int
    example: Example | None = None
    problem: str | None = None


def input_parts(columns: Columns) -> list[str]:
    """Return the fields of `Example` that one line of input must give, in the order of its cells."""
    parts = ["source"]
    if columns.second_source is not None:
        parts.append("second_source")
    if columns.features is not None:
        parts.append("features")
    return parts


def describe_input(parts: list[str]) -> str:
    """Describe a line with these parts for a message: "the source, a tab and the features"."""
    return ", a tab and ".join(f"the {part.replace('_', ' ')}" for part in parts)


class Inputs:
    """The lines of a file or a pipe, in lists of consecutive `InputLine`s. A pipe can be gone through only once."""

    def __init__(self, file: TextFile, columns: Columns) -> None:
        self.name = file.name
        self._file = file
        self._parts = input_parts(columns)

    def __iter__(self) -> Iterator[list[InputLine]]:
        number = 1
        for lines in self._file.blocks():
            for start in range(0, len(lines), _CHUNK_LINES):
                chunk = enumerate(lines[start : start + _CHUNK_LINES], number + start)
                yield [self._parse(text, line) for line, text in chunk]
            number += len(lines)

    def notes(self) -> list[str]:
        """Return what the user should know about the lines read so far, apart from each line's own problem."""
        return self._file.remarks.sentences(self.name)

    def _parse(self, text: str | None, line: int) -> InputLine:
        if text is None:
            return InputLine(line, problem=TOO_LONG)
        text = normalize("NFC", text.rstrip())
        if not text:
            return InputLine(line)
        if len(self._parts) > 1:
            return self._parse_cells(text, line)
        text = text.lstrip()
        if "\t" in text:
            remark = "the whole line, tabs included, was read as the input. For a table, give only its sources."
            self._file.remarks.add(remark, line)
        return InputLine(line, Example(text, line=line))

    def _parse_cells(self, text: str, line: int) -> InputLine:
        cells = [cell.strip() for cell in text.split("\t")]
        if len(cells) == len(self._parts) and all(cells):
            fields = dict(zip(self._parts, cells, strict=True))
            return InputLine(line, Example(**fields, line=line))
        if len(cells) > len(self._parts):
            fault = f"{len(cells)} cells"
        else:
            first_missing = [*cells, ""].index("")
            fault = f"no {self._parts[first_missing].replace('_', ' ')}"
        return InputLine(line, problem=f"{fault}: this model needs {describe_input(self._parts)}")


def read_inputs(path: str | os.PathLike[str] | None, columns: Columns = Columns()) -> Inputs:
    """Open the lines that a model is to answer. They are not a table: there is no header and no quoting.

    Args:
        path: The file. None or "-" is standard input.
        columns: The columns of the model's training data, which say what cells each line needs.
    """
    if path is None:
        path = "-"
    return Inputs(TextFile(ByteSource(path), None, streaming=True), columns)
