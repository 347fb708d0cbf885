"""The readers of tables that are handed over in Python, such as a DataFrame or a list of dicts."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.data.readers.columns.lookup import as_number
from seqlens.data.readers.options import ReadOptions
from seqlens.data.readers.python.libraries import Frame
from seqlens.data.readers.python.values import as_json, cell_of
from seqlens.data.readers.tables.chat import unpack_chat
from seqlens.data.readers.tables.known_names import is_known_name
from seqlens.data.readers.tables.records import RecordColumns
from seqlens.data.readers.tables.table import SAMPLE_ROWS, Row, Table, usable_cells
from seqlens.data.readers.text.cleaning import clean_characters, clean_text, is_clean
from seqlens.data.readers.text.lines import TOO_LONG


class PythonTable(Table):
    """The base class of these readers. Rows are numbered from 1 in their order, whatever their index says.

    Args:
        kind: What messages call the data, such as "DataFrame".
        read: Gives all the rows or records, each time that it is called.

    Attributes:
        needed: If it is set, the indices of the only columns that are read. The others are empty, and cost no row.
    """

    unit = "row"
    needed: Collection[int] | None = None

    def __init__(self, kind: str, read: Callable[[], Iterable[Any]]) -> None:
        self.name = f"the {kind}"
        self.format_name = f"Python {kind}"
        self._read = read

    def __len__(self) -> int:
        return sum(1 for _ in self._read())

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        if self.needed is not None:
            used = self.needed
        for number, values in enumerate(self._read(), 1):
            cells = self._cells(values, used)
            if isinstance(cells, list):
                if self.needed is not None:
                    cells = [cell if index in used else "" for index, cell in enumerate(cells)]
                text = "".join(cells)
                if len(text) > MAX_LINE_CHARACTERS:
                    cells = TOO_LONG
                elif not is_clean(text):
                    cells = list(map(clean_characters, cells))
            yield number, cells

    def describe(self) -> list[str]:
        return [f"Format: {self.format_name}"]

    def notes(self) -> list[str]:
        return []

    def _cells(self, values: Any, used: Collection[int]) -> list[str] | str:
        return usable_cells([value if type(value) is str else cell_of(value) for value in values], used)


class FrameTable(PythonTable):
    """A frame whose values are its cells."""

    def __init__(self, frame: Frame, options: ReadOptions) -> None:
        super().__init__(frame.kind, frame.rows)
        numbers = [as_number(choice) for choice in options.columns.values()]
        self._may_mix_up_numbers = frame.has_integer_labels and any(numbers)
        if frame.labels is not None:
            self.names = [clean_text(label) for label in frame.labels]
        elif options.header is not None:
            self.may_have_header = options.header
        else:  # Rows may start with a header, as those of `csv.reader` do.
            first_row = next(frame.rows(), [])
            known_names = {value for value in first_row if isinstance(value, str) and is_known_name(value)}
            self.may_have_header = None in numbers or len(known_names) > 1

    def notes(self) -> list[str]:
        if not self._may_mix_up_numbers:
            return []
        return [
            f"{self.name} has integers as labels, but a number in `ReadOptions` counts the columns from 1. "
            "Give the columns names to rule out a mix-up."
        ]


class RecordTable(PythonTable):
    """Records with named fields, such as dicts. Nested keys and chat messages are read as in JSON."""

    def __init__(self, kind: str, read: Callable[[], Iterable[Any]]) -> None:
        super().__init__(kind, read)
        self._columns = RecordColumns(map(as_json, islice(read(), SAMPLE_ROWS)))
        self.names = self._columns.names

    def describe(self) -> list[str]:
        return super().describe() + self._columns.describe()

    def _cells(self, values: Any, used: Collection[int]) -> list[str] | str:
        record = as_json(values)
        if not record:
            return []
        if not isinstance(unpack_chat(record), dict):
            return "not a dict, as the first rows are"
        return self._columns.cells(record, used)


def table_of_frame(frame: Frame, options: ReadOptions) -> PythonTable:
    """Return the reader for a frame. One with columns of dicts or of lists is read as records are."""
    labels = frame.labels
    first_values = (value for row in islice(frame.rows(), SAMPLE_ROWS) for value in row)
    if labels is None or not any(isinstance(as_json(value), dict | list) for value in first_values):
        return FrameTable(frame, options)
    return RecordTable(frame.kind, lambda: (dict(zip(labels, row, strict=True)) for row in frame.rows()))
