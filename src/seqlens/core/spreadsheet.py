"""Writing rows that a person opens in a spreadsheet. The end of the file's name chooses the format."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.files import json_line, replacing
from seqlens.core.model_files import output_file
from seqlens.core.option_names import option

Cell = str | int | float | None

# A spreadsheet would run such a text as a formula. Apostrophes before one count too, so that the guard can be undone.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_SIGNED_NUMBER = re.compile(r"-\d+(\.\d+)?")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
# Tab-separated text under such a name would fail in whatever opens it.
_OTHER_FORMATS = (".json", ".xls", ".ods", ".parquet", ".arrow", ".html", ".xml", ".gz", ".zip")
_DIGITS = 4
_MAX_XLSX_ROWS = 1_048_576
_MAX_XLSX_CHARACTERS = 32_767


def spreadsheet_path(out: str | Path, name: str, inputs: Iterable[object], models: Iterable[Path] = ()) -> Path:
    """Return the path of a table that is to be written, after the checks of `output_file` and of its format."""
    path = output_file(out, name, inputs, models)
    if path.suffix.lower() in _OTHER_FORMATS:
        raise SeqlensError(f"{option(name, path)} is to hold a table. End its name in .tsv, .csv, .xlsx or .jsonl.")
    if path.suffix.lower() == ".xlsx" and find_spec("openpyxl") is None:
        raise missing_extra(f"Writing {path}", "xlsx")
    return path


def write_spreadsheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Cell]], guard: bool = True) -> None:
    """Write a header and the rows as .xlsx, .jsonl or .csv, and under any other name with tabs between the cells.

    `guard` is as in `delimited`. Data that a model is to learn from must be written without it.
    """
    suffix = path.suffix.lower()
    with replacing(path) as file:
        if suffix == ".xlsx":
            if guard:
                rows = ([_guarded_if_lookalike(cell) for cell in row] for row in rows)
            _write_xlsx(file, [columns, *rows], path)
        elif suffix == ".jsonl":
            for row in rows:
                file.write(f"{json_line(dict(zip(columns, row, strict=True)))}\n".encode(errors="replace"))
        elif suffix == ".csv":
            # Without a byte order mark, Excel does not take a CSV file for UTF-8.
            file.write(delimited([columns, *rows], ",", guard).encode("utf-8-sig", errors="replace"))
        else:
            file.write(delimited([columns, *rows], "\t", guard).encode(errors="replace"))


def delimited(rows: Iterable[Sequence[Cell]], separator: str, guard: bool = True) -> str:
    """Return rows as CSV or TSV. With `guard`, an apostrophe goes before each text that could be a formula."""
    if guard:
        rows = ([_guarded(cell) for cell in row] for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def rounded(number: float | None) -> float | None:
    """Return a number with as many digits as a table shows."""
    if number is None:
        return None
    return round(number, _DIGITS)


def unguarded(text: str, path: Path) -> str:
    """Return a text of this file as it was before it was guarded. A workbook may have been saved from a CSV file."""
    if path.suffix.lower() != ".jsonl" and _looks_guarded(text):
        return text[1:]
    return text


def _looks_guarded(text: str) -> bool:
    return bool(text) and _guarded(text[1:]) == text


def _guarded_if_lookalike(cell: Cell) -> Cell:
    """A workbook runs no text as a formula, so it guards only those that `unguarded` would shorten."""
    if isinstance(cell, str) and _looks_guarded(cell):
        return "'" + cell
    return cell


def _guarded(cell: Cell) -> Cell:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def _write_xlsx(file: BinaryIO, rows: Sequence[Sequence[Cell]], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    rows = [[_escaped(cell) for cell in row] for row in rows]
    longest = max(len(cell) for row in rows for cell in row if isinstance(cell, str))
    if len(rows) > _MAX_XLSX_ROWS or longest > _MAX_XLSX_CHARACTERS:
        raise SeqlensError(
            f"{path} cannot hold over {_MAX_XLSX_ROWS:,} rows, or a text of over {_MAX_XLSX_CHARACTERS:,} characters. "
            "Write a .tsv or a .jsonl file."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for row in rows:
        cells = [WriteOnlyCell(sheet, value) for value in row]
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # and not a formula or an error code
                cell.number_format = "@"
        sheet.append(cells)
    book.save(file)


def _escaped(cell: Cell) -> Cell:
    """Write the characters that XML cannot hold as Excel does."""
    if not isinstance(cell, str):
        return cell
    return _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell.encode(errors="replace").decode())
