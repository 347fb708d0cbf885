"""Lines to predict from: exactly one result for each line, as soon as it has arrived."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from unicodedata import normalize

from seqlens.core.examples import Example
from seqlens.data.reading.lines import TOO_LONG, TextFile
from seqlens.data.reading.streams import ByteSource

CHUNK_LINES = 4096


@dataclass(frozen=True, slots=True)
class InputLine:
    """`example` is None for an empty line, and for one with a `problem`."""

    line: int
    example: Example | None = None
    problem: str | None = None


class Inputs:
    """Chunks of consecutive lines. Standard input can be gone through only once."""

    def __init__(self, file: TextFile, features: bool) -> None:
        self.name = file.name
        self._file = file
        self._features = features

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
        if not self._features:
            text = text.lstrip()
            if "\t" in text:
                remark = "the whole line, tabs included, was read as the input. For a table, give only its sources."
                self._file.remarks.add(remark, line)
            return InputLine(line, Example(text, line=line))
        source, *rest = (cell.strip() for cell in text.split("\t"))
        if len(rest) == 1 and source:
            return InputLine(line, Example(source, features=rest[0], line=line))
        fault = "no features" if not rest else f"{len(rest) + 1} cells" if source else "no source"
        return InputLine(line, problem=f"{fault}: this model needs the source, a tab and the features")


def read_inputs(path: str | os.PathLike[str] | None, *, features: bool, encoding: str | None = None) -> Inputs:
    """Lines from a file, or from standard input for None or "-". With `features`, each is source TAB features."""
    return Inputs(TextFile(ByteSource("-" if path is None else path), encoding, streaming=True), features)
