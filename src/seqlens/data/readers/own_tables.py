"""Read back a table that seqlens wrote for a person, however their spreadsheet has saved it since."""

from pathlib import Path
from typing import NamedTuple

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.spreadsheet import unguarded
from seqlens.data.readers.options import ReadOptions
from seqlens.data.readers.sniff.main import open_table
from seqlens.data.readers.tables.table import Table
from seqlens.data.readers.text.cleaning import clean_text
from seqlens.data.readers.text.streams import ByteSource

_AS_WRITTEN = ReadOptions(header=True, quoting=True)
_OF_A_REVIEW = {"source", "target", "confidence", "candidate_1"}


class Record(NamedTuple):
    """A row of a table, with its line in that table and its cells by the names of their columns."""

    line: int
    cells: dict[str, str]


def column_names(path: Path) -> list[str]:
    return _names(_open(path))


def read_records(path: Path) -> list[Record]:
    """Return the rows that hold any text. A cell that is missing is empty."""
    table = _open(path)
    names = _names(table)
    records = []
    for line, cells in table.rows():
        if isinstance(cells, str):
            raise SeqlensError(f"{table.name}, {table.unit} {line} cannot be read: {cells}. Mend that row.")
        texts = [clean_text(unguarded(cell, path)) for cell in cells]
        if any(texts):
            records.append(Record(line, dict.fromkeys(names, "") | dict(zip(names, texts, strict=False))))
    for note in table.notes():
        log.warning("%s", note)
    if table.names is None:  # the first row is the header
        return records[1:]
    return records


def is_review(data: object) -> bool:
    """Return whether some data is the path of a file that `predict --review` wrote."""
    if not isinstance(data, str | Path):
        return False
    path = Path(data).expanduser()
    try:
        return path.is_file() and set(column_names(path)) >= _OF_A_REVIEW
    except (SeqlensError, OSError):
        return False


def reviewed_pairs(path: Path, parts: list[str]) -> list[Example]:
    """Return the rows of a review in which a person has filled in the target. Its inputs must have these parts."""
    own_parts = [name for name in column_names(path) if name in ("source", "second_source", "features")]
    if set(own_parts) != set(parts):
        raise SeqlensError(
            f"The inputs in {path} are {' + '.join(own_parts)}, and these are {' + '.join(parts)}. "
            "Give a review of the same task."
        )
    return [
        Example(cells["source"], cells["target"], cells.get("features"), line, cells.get("second_source"))
        for line, cells in read_records(path)
        if all(cells[name] for name in [*parts, "target"])
    ]


def _open(path: Path) -> Table:
    return open_table(ByteSource(path).spooled(), _AS_WRITTEN, need_target=True)


def _names(table: Table) -> list[str]:
    if table.names is not None:
        return table.names
    header = next((cells for _, cells in table.rows() if isinstance(cells, list) and any(cells)), [])
    return [clean_text(cell) for cell in header]
