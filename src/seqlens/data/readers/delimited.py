"""TSV and CSV."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.data.readers.lines import TOO_LONG, TextFile
from seqlens.data.readers.table import Row, TextTable, sample_rows

INSIDE = r'(?:[^"]++|"")*+'
STAYS_OPEN = re.compile(INSIDE)
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
MAX_LINES_A_RECORD = 1000
SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # a first line that Excel obeys
SEPARATOR_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons"}


class Quoting:
    def __init__(self, separator: str) -> None:
        self.separator = separator
        mark = re.escape(separator)
        cell = rf'(?: *+"{INSIDE}" *+|(?! *+")[^{mark}]*+)'
        self._closed = re.compile(rf"(?:{cell}{mark})*+{cell}")
        self._open = re.compile(rf'(?:{cell}{mark})*+ *+"{INSIDE}')
        self._cell = re.compile(rf'(?: *+(")({INSIDE})" *+|([^{mark}]*+)){mark}')

    def records(self, lines: Iterable[str | None]) -> Iterator[tuple[int, str | None, bool]]:
        """Each record's first line number, its text, and whether its quotes are in order."""
        remaining = iter(lines)
        ahead: deque[str | None] = deque()
        number = 0
        for first in remaining:
            ahead.append(first)
            while ahead:
                line = ahead.popleft()
                number += 1
                if line is None or '"' not in line or self._closed.fullmatch(line):
                    yield number, line, True
                elif (record := self._completed(line, ahead, remaining)) is None:
                    yield number, line, False
                else:
                    yield number, record, True
                    for _ in range(record.count("\n")):
                        ahead.popleft()
                        number += 1

    def cells(self, record: str) -> list[str]:
        if '"' not in record:
            return record.split(self.separator)
        return [inside.replace('""', '"') or bare for _, inside, bare in self.parts(record)]

    def parts(self, record: str) -> list[tuple[str, str, str]]:
        """For each cell: its opening quote and what is inside, or else its bare text."""
        return self._cell.findall(record + self.separator)

    def _completed(self, record: str, ahead: deque[str | None], remaining: Iterator[str | None]) -> str | None:
        """The record that an open quote begins, if it ends properly. The lines looked at are left in `ahead`."""
        if not self._open.fullmatch(record):
            return None
        for index in range(MAX_LINES_A_RECORD):
            if index == len(ahead):
                try:
                    ahead.append(next(remaining))
                except StopIteration:
                    return None
            if (line := ahead[index]) is None or len(record) + len(line) > MAX_LINE_CHARACTERS:
                return None
            record += "\n" + line
            if not STAYS_OPEN.fullmatch(line):
                if self._closed.fullmatch(record):
                    return record
                if not self._open.fullmatch(record):
                    return None
        return None


def follows_spreadsheet_quoting(lines: Iterable[str | None]) -> bool:
    """Whether a spreadsheet could have written all these tab-separated lines, and their quotes look like its work.

    A spreadsheet leaves no quote in a bare cell. It quotes either every text, or just the cells that need it.
    """
    quoting = Quoting("\t")
    seen: Counter[str] = Counter()
    widths: Counter[int] = Counter()
    for _, record, in_order in quoting.records(lines):
        if not in_order:
            return False
        if record is None or ('"' not in record and seen["bare text"] > 100):
            continue
        parts = quoting.parts(record)
        widths[len(parts)] += bool(record.strip())
        for quote, inside, bare in parts:
            if '"' in bare:
                return False
            if quote:
                seen["quoted"] += 1
                seen["doubled"] += '"' in inside
                # A quote that opens in one cell and closes in a later one would join them.
                joins_cells = "\t" in inside and ("\n" in inside or len(parts) < max(2, widths.most_common(1)[0][0]))
                seen["needless"] += joins_cells or not any(mark in inside for mark in '"\t\n,;')
            elif len(parts) > 1 and bare.strip() and not NUMBER.fullmatch(bare.strip()):
                seen["bare text"] += 1
    every_text_quoted = not seen["bare text"] and seen["quoted"] > 1
    return seen["quoted"] > 0 and (seen["doubled"] > 0 or not seen["needless"] or every_text_quoted)


class DelimitedTable(TextTable):
    may_have_header = True
    separator: str

    def __init__(self, file: TextFile, separator: str, quoting: bool | None) -> None:
        super().__init__(file)
        self.separator = separator
        self.format_name = "TSV" if separator == "\t" else "CSV"
        if separator != "\t":
            self.format_name += f" with {SEPARATOR_NAMES.get(separator, repr(separator))}"
        if quoting is None and separator == "\t":
            quoting = self._decide_quoting()
        self._quoting = None if quoting is False else Quoting(separator)

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        rows = self._literal_rows() if self._quoting is None else self._quoted_rows(self._quoting)
        for number, cells in rows:
            if isinstance(cells, str) or not SEPARATOR_HINT.fullmatch(self.separator.join(cells)):
                yield number, cells
            break
        yield from rows

    def _decide_quoting(self) -> bool:
        if not any(b'"' in block for block in self.file.source.blocks()):
            return False
        if follows_spreadsheet_quoting(self.file):
            self.guesses.append(
                "the quotes around cells are taken for a spreadsheet's, and removed. "
                "If they are part of the text, pass --no-quoting."
            )
            return True
        for line, cells in sample_rows(self._literal_rows()):
            if any(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells):
                self.guesses.append(
                    f"quotes around cells, as on line {line}, are kept as text, since the file as a whole is "
                    "not quoted as a spreadsheet would. To remove them, pass --quoting."
                )
                break
        return False

    def _literal_rows(self) -> Iterator[Row]:
        separator = self.separator
        for number, line in enumerate(self.file, 1):
            yield number, TOO_LONG if line is None else line.split(separator)

    def _quoted_rows(self, quoting: Quoting) -> Iterator[Row]:
        for number, record, in_order in quoting.records(self.file):
            if record is None:
                yield number, TOO_LONG
                continue
            if not in_order:
                self.file.remarks.add("a quote that does not enclose a whole cell was kept as text.", number)
            elif "\n" in record:
                self.file.remarks.add("a quoted cell goes on over a line break. If not, pass --no-quoting.", number)
            yield number, quoting.cells(record)
