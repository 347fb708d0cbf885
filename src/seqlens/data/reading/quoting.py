"""Cells in double quotes, as spreadsheets write them.

The csv module would let one stray quote swallow the rows after it, and does not tell which cells were quoted. Here a
record spans lines only if its quotes close properly; otherwise its first line stands alone, with the quote as text.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from seqlens.core.constants import MAX_LINE_CHARACTERS

INSIDE = r'(?:[^"]++|"")*+'
STAYS_OPEN = re.compile(INSIDE)
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
MAX_LINES_A_RECORD = 1000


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
