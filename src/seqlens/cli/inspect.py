"""seqlens inspect"""

import sys
from collections.abc import Iterator

from seqlens.cli.flags import DataPaths, Reading, Switch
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
    reading: Reading = ReadOptions(),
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
    lines = (json_line(example.as_json()) for example in dataset) if dump else _summary(dataset)
    sys.stdout.writelines(line + "\n" for line in lines)
    sys.stdout.flush()
    for note in dataset.notes():
        log.warning("%s", note)


def _summary(dataset: Dataset) -> Iterator[str]:
    first: list[Example] = []
    count = 0
    totals: dict[str, int] = {}
    longest: dict[str, tuple[int, int]] = {}
    for count, example in enumerate(dataset, 1):
        if count <= EXAMPLES_SHOWN:
            first.append(example)
        for side, text in (("Source", example.source), ("Target", example.target)):
            if text is not None:
                totals[side] = totals.get(side, 0) + len(text)
                if side not in longest or len(text) > longest[side][0]:
                    longest[side] = len(text), example.line
    yield dataset.description
    yield f"Examples: {count:,}"
    yield f"Skipped rows: {dataset.skipped_count:,}"
    for side, (length, line) in longest.items():
        yield f"{side} length: {totals[side] / count:,.1f} characters on average, at most {length:,} (line {line})"
    yield ""
    for example in first:
        shown = {key: _shortened(text) for key, text in example.as_json().items() if text is not None}
        yield f"Line {example.line}: {json_line(shown)}"


def _shortened(text: str) -> str:
    return text if len(text) <= CHARACTERS_SHOWN else text[:CHARACTERS_SHOWN] + "..."
