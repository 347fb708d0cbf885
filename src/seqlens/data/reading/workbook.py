"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from typing import Any

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError, missing_extra, suggest
from seqlens.data.reading.cleaning import clean_text
from seqlens.data.reading.displayed import displayed
from seqlens.data.reading.lines import TOO_LONG
from seqlens.data.reading.streams import ByteSource
from seqlens.data.reading.table import Row, Table

MAX_UNPACKED_BYTES = 1 << 30
ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores characters that XML forbids


class WorkbookTable(Table):
    format_name = "xlsx"
    may_have_header = True

    def __init__(self, source: ByteSource, sheet: str | int | None) -> None:
        try:
            import openpyxl
        except ImportError:
            raise missing_extra(f"Reading {source.name}", "xlsx") from None
        self.name = source.name
        self._notes: list[str] = []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about styles and extensions, which do not touch the text
                book = openpyxl.load_workbook(self._content(source), read_only=True, data_only=True)
                self._title, self._rows = self._choose(book.worksheets, sheet)
        except SeqlensError:
            raise
        except Exception as error:  # openpyxl has no one error for a damaged file
            raise SeqlensError(
                f"{self.name} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV."
            ) from error

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for number, cells in enumerate(self._rows, 1):
            yield number, cells if sum(map(len, cells)) <= MAX_LINE_CHARACTERS else TOO_LONG

    def describe(self) -> list[str]:
        return [f'Format: xlsx, sheet "{self._title}"']

    def notes(self) -> list[str]:
        return self._notes

    def _content(self, source: ByteSource) -> io.BytesIO:
        too_large = SeqlensError(f"{self.name} is too large for a workbook, which is read whole. Save it as CSV.")
        content = io.BytesIO()
        for block in source.blocks():
            content.write(block)
            if content.tell() > MAX_UNPACKED_BYTES:
                raise too_large
        with zipfile.ZipFile(content) as archive:
            if not any(name.startswith("xl/") for name in archive.namelist()):
                raise SeqlensError(
                    f"{self.name} is a zip archive or a document, not an xlsx workbook. "
                    "Unpack it, or save it as .xlsx or CSV."
                )
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise too_large
        return content

    def _choose(self, sheets: list[Any], wanted: str | int | None) -> tuple[str, list[list[str]]]:
        titles = [sheet.title for sheet in sheets]
        if wanted is not None:
            for choices in ([title.casefold() for title in titles], [str(n + 1) for n in range(len(sheets))]):
                if (key := clean_text(str(wanted)).casefold()) in choices:
                    return titles[choices.index(key)], _read_sheet(sheets[choices.index(key)])
            raise SeqlensError(f'{self.name} has no sheet "{wanted}". {suggest(str(wanted), titles)}')
        # A sheet of notes often comes first. It has one column, where pairs have two.
        best: tuple[str, list[list[str]]] = titles[0], []
        for sheet in sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible"):
            rows = _read_sheet(sheet)
            filled = [count for cells in rows if (count := sum(map(bool, cells)))]
            has_pairs = sum(count > 1 for count in filled) > len(filled) / 2
            if has_pairs or (filled and not best[1]):
                best = sheet.title, rows
            if has_pairs:
                break
        if others := [f'"{title}"' for title in titles if title != best[0]]:
            self._notes.append(
                f'{self.name}: read the sheet "{best[0]}", not {", ".join(others)}. Choose another with --sheet.'
            )
        return best


def _read_sheet(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table short.
    rows = []
    for row in sheet.iter_rows():
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
    while rows and not rows[-1]:
        rows.pop()
    return rows


def _text(cell: Any) -> str:
    if isinstance(cell.value, str):
        text = ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), cell.value)
        return clean_text(text.replace("\r\n", "\n"))
    return "" if cell.value is None else displayed(cell.value, cell.number_format or "General")
