"""The reader of Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from typing import Any

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError, missing_extra, suggest
from seqlens.core.option_names import reading_option
from seqlens.core.quiet import ignoring_warnings
from seqlens.data.readers.tables.table import Row, Table
from seqlens.data.readers.tables.xlsx_formats import format_value
from seqlens.data.readers.text.cleaning import clean_text
from seqlens.data.readers.text.lines import TOO_LONG
from seqlens.data.readers.text.streams import ByteSource

_MAX_UNPACKED_BYTES = 1 << 30
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores characters that XML forbids


class XlsxTable(Table):
    """One sheet of a workbook. Unlike the other formats, it is read whole and held in memory.

    Args:
        source: The bytes of the workbook.
        sheet: The sheet's name, or its number from 1. With None, the first sheet that holds pairs is read.
    """

    format_name = "xlsx"
    may_have_header = True

    def __init__(self, source: ByteSource, sheet: str | int | None) -> None:
        try:
            import openpyxl
        except ImportError:
            raise missing_extra(f"Reading {source.name}", "xlsx") from None
        self.name = source.name
        try:
            with ignoring_warnings(package="openpyxl"):  # about styles and extensions, which do not touch the text
                book = openpyxl.load_workbook(_read_archive(source), read_only=True, data_only=True)
                if sheet is None:
                    self._title, self._rows = _read_likeliest_sheet(book.worksheets)
                else:
                    self._title, self._rows = self._read_requested_sheet(book.worksheets, sheet)
        except SeqlensError:
            raise
        except Exception as error:  # openpyxl has no one error for a damaged file
            raise SeqlensError(
                f"{self.name} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV."
            ) from error

        self._notes: list[str] = []
        other_titles = [f'"{other.title}"' for other in book.worksheets if other.title != self._title]
        if sheet is None and other_titles:
            self._notes.append(
                f'{self.name}: read the sheet "{self._title}", not {", ".join(other_titles)}. '
                f"Choose another with {reading_option('sheet')}."
            )

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for number, cells in enumerate(self._rows, 1):
            if sum(map(len, cells)) > MAX_LINE_CHARACTERS:
                yield number, TOO_LONG
            else:
                yield number, cells

    def describe(self) -> list[str]:
        return [f'Format: xlsx, sheet "{self._title}"']

    def notes(self) -> list[str]:
        return self._notes

    def _read_requested_sheet(self, sheets: list[Any], requested: str | int) -> tuple[str, list[list[str]]]:
        """Return the title and the rows of the sheet with this title, or else of that with this number."""
        key = clean_text(str(requested)).casefold()
        for sheet in sheets:
            if sheet.title.casefold() == key:
                return sheet.title, _read_sheet(sheet)
        for number, sheet in enumerate(sheets, 1):
            if str(number) == key:
                return sheet.title, _read_sheet(sheet)
        titles = [sheet.title for sheet in sheets]
        raise SeqlensError(f'{self.name} has no sheet "{requested}". {suggest(str(requested), titles)}')


def _read_archive(source: ByteSource) -> io.BytesIO:
    """Read a workbook into memory, after checking that it is one and that it is not too large once unpacked."""
    too_large = SeqlensError(f"{source.name} is too large for a workbook, which is read whole. Save it as CSV.")
    content = io.BytesIO()
    for block in source.blocks():
        content.write(block)
        if content.tell() > _MAX_UNPACKED_BYTES:
            raise too_large
    with zipfile.ZipFile(content) as archive:
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise SeqlensError(
                f"{source.name} is a zip archive or a document, not an xlsx workbook. "
                "Unpack it, or save it as .xlsx or CSV."
            )
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise too_large
    return content


def _read_likeliest_sheet(sheets: list[Any]) -> tuple[str, list[list[str]]]:
    """Return the title and the rows of the first sheet with pairs, or else of the first with any text.

    A sheet of notes often comes first. It has one column, where pairs have two. Hidden sheets are tried last.
    """
    fallback_title = sheets[0].title
    fallback_rows: list[list[str]] = []
    for sheet in sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible"):
        rows = _read_sheet(sheet)
        widths = [sum(map(bool, cells)) for cells in rows if any(cells)]
        if sum(width > 1 for width in widths) > len(widths) / 2:
            return sheet.title, rows
        if widths and not fallback_rows:
            fallback_title = sheet.title
            fallback_rows = rows
    return fallback_title, fallback_rows


def _read_sheet(sheet: Any) -> list[list[str]]:
    """Return the text of a sheet's cells, without the empty cells that end a row or the empty rows that end it."""
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table short.
    rows = []
    for row in sheet.iter_rows():
        cells = [_cell_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
    while rows and not rows[-1]:
        rows.pop()
    return rows


def _cell_text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if isinstance(cell.value, str):
        text = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), cell.value)
        return clean_text(text.replace("\r\n", "\n"))
    return format_value(cell.value, cell.number_format or "General")
