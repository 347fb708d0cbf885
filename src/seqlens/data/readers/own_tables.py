"""Read back a table that seqlens wrote for a person, however their spreadsheet has saved it since."""

import re
from contextlib import suppress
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
_FAILED_FORMULA = re.compile(r"#(NAME\?|VALUE!|REF!|DIV/0!|ERROR!)|Err:5\d\d")
_CANDIDATE = re.compile(r"candidate_\d")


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
    for name in filter(None, names):
        if names.count(name) > 1:
            raise SeqlensError(f'{table.name} has several columns named "{name}". Keep one.')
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
    """Return whether some data is the path of a file that `predict --review` wrote. Columns may have been deleted."""
    if not isinstance(data, str | Path):
        return False
    path = Path(data).expanduser()
    names = _names_if_table(path)
    return ("source" in names or "target" in names) and any(map(_CANDIDATE.fullmatch, names))


def has_targets(path: Path) -> bool:
    """Return whether a file is a table with a column "target" in which anything is written."""
    return "target" in _names_if_table(path) and any(record.cells["target"] for record in read_records(path))


def reviewed_pairs(path: Path, parts: list[str]) -> list[Example]:
    """Return the rows of a review in which a person has filled in the target. Its inputs must have these parts."""
    names = column_names(path)
    for name in ("source", "target"):
        if name not in names:
            raise SeqlensError(f'{path} is a review, but has lost its column "{name}". Give that column its name back.')
    own_parts = [name for name in names if name in ("source", "second_source", "features")]
    if set(own_parts) != set(parts):
        raise SeqlensError(
            f"The inputs in {path} are {' + '.join(own_parts)}, and these are {' + '.join(parts)}. "
            "Give a review of the same task."
        )
    pairs = []
    for line, cells in read_records(path):
        if not cells["target"]:
            continue
        if not all(cells[name] for name in parts):
            raise SeqlensError(f"{path}, line {line} has a target, so it also needs the {' and the '.join(parts)}.")
        check_typed(cells["target"], f"{path}, line {line}")
        pairs.append(Example(cells["source"], cells["target"], cells.get("features"), line, cells.get("second_source")))
    return pairs


def check_typed(text: str, where: str) -> None:
    """Refuse what a spreadsheet leaves of a typed text, such as -ing, that it took for a formula."""
    if _FAILED_FORMULA.fullmatch(text):
        raise SeqlensError(f"{where}: {text} is a spreadsheet's error. Type the text again, after an apostrophe.")


def _names_if_table(path: Path) -> list[str]:
    with suppress(SeqlensError, OSError):
        if path.is_file():  # a pipe could not be read again
            return column_names(path)
    return []


def _open(path: Path) -> Table:
    return open_table(ByteSource(path).spooled(), _AS_WRITTEN, need_target=True)


def _names(table: Table) -> list[str]:
    header = table.names
    if header is None:
        header = next((cells for _, cells in table.rows() if isinstance(cells, list) and any(cells)), [])
    return [clean_text(cell).lower() for cell in header]
