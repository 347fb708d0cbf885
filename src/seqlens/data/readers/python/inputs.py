"""Turn what a Python caller gives a model to answer into examples: exactly one for each input or row, in order."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import reading_option
from seqlens.data.readers.dataset import EMPTY_ROW, EMPTY_SOURCE, Skipped
from seqlens.data.readers.inputs import describe_input, input_parts
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.python.libraries import column_values
from seqlens.data.readers.python.shapes import (
    first_given,
    frame_of,
    goes_by_names,
    is_column,
    is_record,
    items_of,
    refuse_one_row,
    wanted_names,
)
from seqlens.data.readers.python.table import PythonTable, RecordTable, table_of_frame
from seqlens.data.readers.python.values import is_instance, text_of
from seqlens.data.readers.table_dataset import TableDataset
from seqlens.data.readers.text.cleaning import clean_text
from seqlens.data.readers.text.tally import Tally, excerpt

Input: TypeAlias = str | Path | tuple[str, str] | tuple[str, str, str]
_MAX_SHOWN = 200  # characters of an input, in a message


def parse_inputs(inputs: Any, columns: Columns, options: ReadOptions | None = None) -> list[Example]:
    """Make an example of each input, with the parts that a model reads. Its `line` counts the inputs from 1.

    Args:
        inputs: A series of `Input`s, or a table with an input in each row.
        columns: The columns of the model's training data, which are looked for in a table.
        options: The columns that the user chose in their place.

    Returns:
        One example for each input. That of a missing or unusable input has an empty source.
    """
    if isinstance(inputs, os.PathLike) and not columns.files:
        raise SeqlensError("Give a list of inputs, not a file. For its lines, that is `path.read_text().splitlines()`.")
    if isinstance(inputs, str | os.PathLike):
        raise SeqlensError(f"Give a list of inputs, not one string: [{os.fspath(inputs)[:40]!r}].")
    parts = input_parts(columns)
    if type(inputs) is list and all(type(given) is str for given in inputs):
        return [_example(given, parts, number) for number, given in enumerate(inputs, 1)]
    options = replace(options or ReadOptions(), header=False)  # Every row gets an answer.
    wanted = wanted_names(options, columns)

    frame = frame_of(inputs, wanted, min_width=len(parts))
    if frame is not None:
        holds_only_inputs = frame.labels is None and len(next(frame.rows(), ())) == len(parts)
        # Rows of numbers are token ids or vectors, of which one column would be a meaningless input.
        is_numeric = is_instance(inputs, "numpy", "ndarray") and inputs.dtype.kind in "fiu"
        if options.columns or not (holds_only_inputs or is_numeric):
            return _read_table(table_of_frame(frame, options), columns, options)
        inputs = frame.rows()
    elif isinstance(inputs, Mapping):
        refuse_one_row(inputs, wanted)
        if inputs and all(map(is_column, inputs.values())) and len(set(map(len, inputs.values()))) == 1:
            log.warning("The inputs are the keys of the dict. If it holds columns, give the column of inputs.")
    elif is_instance(inputs, "pandas", "Series") and wanted and wanted <= set(inputs.index):
        raise SeqlensError("The Series is one row of a table. Give a table of one row, such as `table.iloc[[0]]`.")

    items = items_of(inputs)
    first = first_given(items)
    is_plain_tuple = isinstance(first, tuple) and len(first) == len(parts)
    if goes_by_names(first, options, columns) or (is_record(first) and not is_plain_tuple):
        return _read_table(RecordTable("list", lambda: items), columns, options)
    return [_example(given, parts, number) for number, given in enumerate(items, 1)]


def _example(given: object, parts: list[str], number: int) -> Example:
    cells = _cells(given, len(parts))
    if None in cells:
        raise SeqlensError(f"Input {number} is {repr(given)[:_MAX_SHOWN]}, not text.")
    texts = [clean_text(cell or "") for cell in cells]
    if not any(texts):
        return Example("", line=number)
    if len(texts) != len(parts):
        wanted = describe_input(parts) if len(parts) > 1 else "one string"
        raise SeqlensError(f"Input {number} is {repr(given)[:_MAX_SHOWN]}, but this model takes {wanted}.")
    fields: dict[str, Any] = dict(zip(parts, texts, strict=True))
    return Example(**fields, line=number)


def _cells(given: object, part_count: int) -> Sequence[str | None]:
    """Split one input into its parts. A part that is not text is None."""
    if type(given) is str:
        return given.rsplit("\t", part_count - 1)
    if is_column(given):
        return list(map(text_of, column_values(given)))
    text = text_of(given)
    if text is None:
        return [None]
    return text.rsplit("\t", part_count - 1)


def _read_table(table: PythonTable, columns: Columns, options: ReadOptions) -> list[Example]:
    examples = [Example("", line=number) for number in range(1, len(table) + 1)]
    if all(isinstance(cells, list) and not "".join(cells).strip() for _, cells in table.rows()):
        return examples
    dataset = TableDataset(table, options, columns, need_target=False)
    chosen = dataset.columns
    names = table.names or []
    labels = filter(None, [chosen.source, chosen.context, chosen.second_source, chosen.features])
    table.needed = [names.index(label) if isinstance(label, str) else label - 1 for label in labels]

    is_renamed = bool(names) and chosen.source not in (columns.source, "source")
    if options.source is None and len(names) != 1 and (dataset.is_guess or is_renamed):
        shown = excerpt(chosen.source) if isinstance(chosen.source, str) else chosen.source
        log.warning("The inputs are column %s of %s. Choose with %s.", shown, table.name, reading_option("source"))

    problems = Tally(table.unit)
    for row in dataset._rows():
        if isinstance(row, Skipped):
            if row.reason not in (EMPTY_ROW, EMPTY_SOURCE):
                problems.add(row.reason, row.line)
            continue
        example = row if isinstance(row, Example) else row[0]
        examples[example.line - 1] = replace(example, target=None)
    for reason, _, where in problems:
        log.warning("No result for %s of %s: %s.", where, table.name, reason)
    return examples
