"""Lines to predict from: exactly one result for each line, as soon as it has arrived."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from unicodedata import normalize

from seqlens.core.examples import Example
from seqlens.data.readers.lines import TOO_LONG, TextFile
from seqlens.data.readers.options import Columns
from seqlens.data.readers.streams import ByteSource

CHUNK_LINES = 4096


@dataclass(frozen=True, slots=True)
class InputLine:
    """`example` is None for an empty line, and for one with a `problem`."""

    line: int
    example: Example | None = None
    problem: str | None = None


def input_parts(columns: Columns) -> list[str]:
    """The fields of an example that one input gives, in their order."""
    return ["source", *(part for part in ("second_source", "features") if getattr(columns, part) is not None)]


def wanted_input(parts: list[str]) -> str:
    return ", a tab and ".join(f"the {part.replace('_', ' ')}" for part in parts)


class Inputs:
    """Chunks of consecutive lines. Standard input can be gone through only once."""

    def __init__(self, file: TextFile, columns: Columns) -> None:
        self.name = file.name
        self._file = file
        self._parts = input_parts(columns)

    def __iter__(self) -> Iterator[list[InputLine]]:
        number = 1
        for lines in self._file.blocks():
            for start in range(0, len(lines), CHUNK_LINES):
                chunk = enumerate(lines[start : start + CHUNK_LINES], number + start)
                yield [self._parse(text, line) for line, text in chunk]
            number += len(lines)

    def notes(self) -> list[str]:
        """What the user should know about the lines read so far, apart from each line's own problem."""
        return self._file.remarks.sentences(self.name)

    def _parse(self, text: str | None, line: int) -> InputLine:
        if text is None:
            return InputLine(line, problem=TOO_LONG)
        if not (text := normalize("NFC", text.rstrip())):
            return InputLine(line)
        if len(self._parts) == 1:
            text = text.lstrip()
            if "\t" in text:
                remark = "the whole line, tabs included, was read as the input. For a table, give only its sources."
                self._file.remarks.add(remark, line)
            return InputLine(line, Example(text, line=line))
        cells = [cell.strip() for cell in text.split("\t")]
        if len(cells) == len(self._parts) and all(cells):
            return InputLine(line, Example(**dict(zip(self._parts, cells, strict=True)), line=line))
        lacking = next((part for part, cell in zip(self._parts, [*cells, ""], strict=False) if not cell), None)
        fault = f"{len(cells)} cells" if len(cells) > len(self._parts) else f"no {str(lacking).replace('_', ' ')}"
        return InputLine(line, problem=f"{fault}: this model needs {wanted_input(self._parts)}")


def read_inputs(
    path: str | os.PathLike[str] | None, columns: Columns = Columns(), encoding: str | None = None
) -> Inputs:
    """Lines from a file, or from standard input for None or "-". Each has the cells that `columns` call for."""
    return Inputs(TextFile(ByteSource("-" if path is None else path), encoding, streaming=True), columns)
