"""Read the inputs of `predict` from a file whose lines are not inputs, such as Parquet, PO or JSON records."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from seqlens.data.readers.columns.header import fold_name
from seqlens.data.readers.dataset import EMPTY_ROW, EMPTY_SOURCE, Skipped
from seqlens.data.readers.inputs import InputLine, Inputs, input_parts
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.sniff.json_sniff import first_keys, is_chat
from seqlens.data.readers.sniff.lexicon_sniff import is_lexicon
from seqlens.data.readers.sniff.main import document_format, open_table
from seqlens.data.readers.sniff.refusals import annotated_format
from seqlens.data.readers.table_dataset import TableDataset
from seqlens.data.readers.tables.arrow_table import saved_files
from seqlens.data.readers.tables.csv_table import CsvParser
from seqlens.data.readers.tables.known_names import has_name_shape, is_known_name
from seqlens.data.readers.tables.preview import Preview, mostly
from seqlens.data.readers.text.binary import binary_format
from seqlens.data.readers.text.lines import TextFile
from seqlens.data.readers.text.streams import ByteSource
from seqlens.data.readers.text.tally import excerpt

_CHUNK_ROWS = 4096


class DocumentInputs:
    """The sources of a table, in lists of `InputLine`s, with one for each row. Targets are not needed."""

    def __init__(self, source: ByteSource, columns: Columns, options: ReadOptions) -> None:
        self.name = source.name
        sources_only = replace(columns, target=None)
        self._table = open_table(source.spooled(), options, need_target=False, remembered=sources_only)
        self._dataset = TableDataset(self._table, options, sources_only, need_target=False)
        self._expected_column = columns.source
        self._has_header = bool(options.header)

    def __iter__(self) -> Iterator[list[InputLine]]:
        lines = self._lines()
        while chunk := list(islice(lines, _CHUNK_ROWS)):
            yield chunk

    def notes(self) -> list[str]:
        """Return the notes about the file, with the column of inputs unless its name was the one to expect."""
        notes = self._table.notes()
        column = self._dataset.columns.source
        if self._has_header:
            notes.append(f"{self.name}: line 1 is a header, and the inputs are the column {excerpt(str(column))}.")
        elif isinstance(column, str) and column not in ("source", self._expected_column):
            notes.append(f"{self.name}: the inputs were read from the column {excerpt(column)}.")
        return notes

    def _lines(self) -> Iterator[InputLine]:
        for row in self._dataset.rows():
            if not isinstance(row, Skipped):
                yield InputLine(row.line, row)
            elif row.reason in (EMPTY_ROW, EMPTY_SOURCE):
                yield InputLine(row.line)
            else:
                yield InputLine(row.line, problem=row.reason)


class _DoubtfulInputs(Inputs):
    """Lines that are read as inputs, though the file looks like a format in which they are not."""

    def __init__(self, file: TextFile, columns: Columns, looks_like: str) -> None:
        super().__init__(file, columns)
        self._looks_like = looks_like

    def notes(self) -> list[str]:
        doubt = (
            f"{self.name} seems to be {self._looks_like}. Each whole line was read as an input, "
            "so give a file with only the inputs if that is wrong."
        )
        return [doubt, *super().notes()]


def open_inputs(path: str | os.PathLike[str], columns: Columns, encoding: str | None) -> Inputs | DocumentInputs:
    """Open the inputs that a model is to answer: the lines of a text file, or the sources in a document.

    Only the first block decides, so lines from a pipe are still answered as they arrive.

    Args:
        path: The file. "-" is standard input.
        columns: The columns of the model's training data, which say what each input needs.
        encoding: The text encoding, if the user named one.
    """
    source = ByteSource(path)
    options = ReadOptions(encoding=encoding)
    if source.path is not None and saved_files(source.path):
        return DocumentInputs(source, columns, options)
    start = source.peek()
    if binary_format(start.head()) in ("parquet", "arrow"):
        return DocumentInputs(source, columns, options)

    preview = Preview(TextFile(start, encoding), options, need_target=False)
    if document_format(preview) or is_chat(preview):
        return DocumentInputs(source, columns, options)
    if not columns.json_sources and _has_source_column(first_keys(preview), columns):
        return DocumentInputs(source, columns, options)
    separator, names = _header(preview)
    is_input_a_line = separator == "\t" and len(names) == len(input_parts(columns))
    if _has_source_column(names, columns) and not is_input_a_line:
        return DocumentInputs(source, columns, replace(options, header=True, separator=separator))

    file = TextFile(source, encoding, streaming=True)
    looks_like = _doubt(preview, columns, names or _lone_name(preview, source.suffix))
    if looks_like is None:
        return Inputs(file, columns)
    return _DoubtfulInputs(file, columns, looks_like)


def _header(preview: Preview) -> tuple[str | None, list[str]]:
    """Return the separator and the cells of the first line, if those could be names above a row of as many cells."""
    if len(preview.lines) < 2:
        return None, []
    for separator in "\t,;|":
        parser = CsvParser(separator)
        (_, first, _), *below = islice(parser.records(preview.lines), 2)
        names = parser.cells(first or "")
        fits_row_below = any(len(parser.cells(row or "")) == len(names) for _, row, _ in below)
        # In running text, a space follows a comma.
        are_names = all(not name or (has_name_shape(name) and not name.startswith(" ")) for name in names)
        if len(names) > 1 and fits_row_below and are_names:
            return separator, names
    return None, []


def _lone_name(preview: Preview, suffix: str) -> list[str]:
    """Return the first line of a file that is named as a table, since it may be the header of one column."""
    if suffix in (".csv", ".tsv"):
        return preview.lines[:1]
    return []


def _has_source_column(names: list[str], columns: Columns) -> bool:
    """Return whether a table names the model's source, or has the columns in which seqlens saves examples."""
    found = {fold_name(part) for name in names for part in (name, name.rpartition(".")[2])}
    if isinstance(columns.source, str) and fold_name(columns.source) in found:
        return True
    return "source" in found and ("target" in found or found <= {"id", *map(fold_name, input_parts(columns))})


def _doubt(preview: Preview, columns: Columns, names: list[str]) -> str | None:
    """Return the words that follow "The file seems to be", if its lines may not be inputs."""
    if columns.json_sources:
        return None
    if annotated := annotated_format(preview):
        return annotated
    if first_keys(preview):
        key = columns.source if isinstance(columns.source, str) else "source"
        return f"JSON, but its records lack the key {excerpt(key)}"
    if mostly(name == columns.source or is_known_name(name) for name in names):
        return "a table with a header"
    if not any("\t" in line for line in preview.lines) and is_lexicon(preview):
        return "a pronouncing dictionary, with phones after each word"
    return None
