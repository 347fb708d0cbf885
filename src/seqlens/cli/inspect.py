"""The `seqlens inspect` command, which shows how a data file is read."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

from seqlens.cli.flags import DataPaths, ReadFlags, Switch
from seqlens.core.examples import Example
from seqlens.core.files import json_line
from seqlens.core.log import log
from seqlens.data.readers import Dataset, ReadOptions, open_data

EXAMPLES_SHOWN = 5
CHARACTERS_SHOWN = 100


def inspect(
    data: DataPaths,
    /,
    *,
    dump: Switch = False,
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Show how a file is understood: its format, columns, first examples and skipped rows.

    Parameters
    ----------
    data
        One table, or two files that are parallel by line. A hyphen stands for standard input.
    dump
        Print every example as a line of JSON instead.
    """
    dataset = open_data(data, reading, need_target=reading.format != "text")
    if dump:
        lines: Iterator[str] = (json_line(example.as_json()) for example in dataset)
    else:
        lines = _summary(dataset)
    sys.stdout.writelines(line + "\n" for line in lines)
    sys.stdout.flush()
    for note in dataset.notes():
        log.warning("%s", note)


@dataclass
class _Lengths:
    """The lengths of the texts on one side, in characters."""

    total: int = 0
    longest: int = -1  # until there is a text
    longest_line: int = 0

    def add(self, text: str | None, line: int) -> None:
        if text is None:
            return
        self.total += len(text)
        if len(text) > self.longest:
            self.longest = len(text)
            self.longest_line = line


def _summary(dataset: Dataset) -> Iterator[str]:
    """Read the data once, and yield the lines that describe it."""
    count = 0
    first_examples: list[Example] = []
    sources = _Lengths()
    targets = _Lengths()
    for example in dataset:
        count += 1
        if count <= EXAMPLES_SHOWN:
            first_examples.append(example)
        sources.add(example.source, example.line)
        targets.add(example.target, example.line)

    yield dataset.description
    yield f"Examples: {count:,}"
    yield f"Skipped rows: {dataset.skipped_count:,}"
    for side, side_lengths in [("Source", sources), ("Target", targets)]:
        if side_lengths.longest >= 0:
            yield (
                f"{side} length: {side_lengths.total / count:,.1f} characters on average, "
                f"at most {side_lengths.longest:,} (line {side_lengths.longest_line})"
            )
    yield ""
    for example in first_examples:
        fields = {key: _shorten(text) for key, text in example.as_json().items() if text is not None}
        yield f"Line {example.line}: {json_line(fields)}"


def _shorten(text: str) -> str:
    if len(text) <= CHARACTERS_SHOWN:
        return text
    return text[:CHARACTERS_SHOWN] + "..."
