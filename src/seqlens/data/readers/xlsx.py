"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError, missing_extra, suggest
from seqlens.data.readers.cleaning import clean_text
from seqlens.data.readers.lines import TOO_LONG
from seqlens.data.readers.streams import ByteSource
from seqlens.data.readers.table import Row, Table

LITERAL = r'"[^"]*"|\\.|\[[^\]]*\]|[_*].'
NUMBER_FORMAT = re.compile(
    rf"((?:{LITERAL}|[^#0?@])*+)([#0,]+)(?:\.(0*)(#*))?(E\+0+)?((?:{LITERAL}|[^#0?@/])*+)", re.IGNORECASE
)
DATE_PART = re.compile(rf"{LITERAL}|AM/PM|y+|m+|d+|h+|s+|.", re.IGNORECASE)
# Excel shows these built-in formats in the reader's own locale, which the file does not record.
LOCAL_DATE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm", "General": "yyyy-mm-dd"}
MONTHS = "January February March April May June July August September October November December"
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
MAX_UNPACKED_BYTES = 1 << 30
ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # how Excel stores characters that XML forbids


def displayed(value: object, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in number_format else "")
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    if isinstance(value, datetime):
        return _moment(value, LOCAL_DATE_FORMATS.get(number_format, number_format).split(";")[0])
    return str(value)


def _number(value: float, number_format: str) -> str:
    sections = number_format.split(";")
    has_own_sign = value < 0 and len(sections) > 1
    match = NUMBER_FORMAT.fullmatch(sections[has_own_sign])
    if match is None or match[2].endswith(",") or abs(value) > 1e100:
        return str(value) if isinstance(value, int) else f"{value:.15G}"
    before, whole, fixed, optional, exponent, after = match.groups("")
    amount = Decimal(str(abs(value))) * (100 if "%" in re.sub(LITERAL, "", before + after) else 1)
    if exponent:
        digits = f"{float(amount):.{len(fixed)}E}"
    else:
        places = Decimal(10) ** -len(fixed + optional)
        integer, _, fraction = f"{amount.quantize(places, ROUND_HALF_UP, Context(prec=200)):f}".partition(".")
        integer = f"{int(integer):,}" if "," in whole else integer.zfill(whole.count("0"))
        fraction = fraction.rstrip("0").ljust(len(fixed), "0")
        digits = f"{integer}.{fraction}" if fraction else integer
    sign = "-" if value < 0 and not has_own_sign else ""
    return f"{sign}{_literals(before)}{digits}{_literals(after)}".strip()


def _moment(moment: datetime, number_format: str) -> str:
    parts = DATE_PART.findall(number_format)
    codes = [part.lower() for part in parts if part[0].lower() in "ymdhs"]
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in number_format.lower() else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    names = {"m": MONTHS.split()[moment.month - 1], "d": WEEKDAYS.split()[moment.weekday()]}
    shown, index = [], 0
    for part in parts:
        letter = part[0].lower()
        if letter not in "ymdhs":
            shown.append(("AM", "PM")[moment.hour >= 12] if part.upper() == "AM/PM" else _literals(part))
            continue
        # An m is minutes after hours or before seconds, and otherwise the month.
        is_minute = letter == "m" and (
            "".join(codes[:index]).endswith("h") or "".join(codes[index + 1 :]).startswith("s")
        )
        index += 1
        if letter == "y":
            shown.append(f"{moment.year:04}" if len(part) > 2 else f"{moment.year % 100:02}")
        elif len(part) > 2 and letter in names:
            shown.append(names[letter][: 3 if len(part) == 3 else None])
        else:
            shown.append(str(moment.minute if is_minute else numbers[letter]).zfill(len(part)))
    return "".join(shown).strip()


def _literals(text: str) -> str:
    def shown(match: re.Match[str]) -> str:
        part = match[0]
        if part.startswith("[$"):  # a currency and its locale
            return part[2:-1].partition("-")[0]
        return {'"': part[1:-1], "\\": part[1:]}.get(part[0], "")

    return re.sub(LITERAL, shown, text)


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
