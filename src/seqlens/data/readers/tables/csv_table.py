"""The reader of CSV and TSV.

Python's `csv` module is not used, since it lets one stray quote swallow all the rows after it. Here a quote that does
not close properly is kept as text, and reported.
"""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.option_names import reading_option
from seqlens.data.readers.tables.table import Row, TextTable, sample_rows
from seqlens.data.readers.text.lines import TOO_LONG, TextFile

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # a first line that Excel obeys
SEPARATOR_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons"}

# Groups repeat within atomic groups, since the shorter (?:...)*+ matches wrongly in early releases of Python 3.11.
_QUOTED_TEXT = r'(?>(?:[^"]++|"")*)'  # what stands between the quotes of a cell
_STAYS_OPEN = re.compile(_QUOTED_TEXT)
_MAX_LINES_A_RECORD = 1000
_NEEDS_QUOTES = '"\t\n,;'  # the characters for which a spreadsheet may quote a cell
_ENOUGH_BARE_CELLS = 100


class CsvTable(TextTable):
    """A table whose cells are separated by one character.

    Args:
        file: The lines.
        separator: The character between cells.
        quoting: Whether quotes enclose cells. With None, they do in CSV, and in TSV that a spreadsheet wrote.
    """

    may_have_header = True
    separator: str

    def __init__(self, file: TextFile, separator: str, quoting: bool | None) -> None:
        super().__init__(file)
        self.separator = separator
        if separator == "\t":
            self.format_name = "TSV"
        else:
            self.format_name = f"CSV with {SEPARATOR_NAMES.get(separator, repr(separator))}"
        if quoting is None and separator == "\t":
            quoting = self._guess_quoting()
        self._honours_quotes = quoting is not False

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        rows = self._quoted_rows() if self._honours_quotes else self._literal_rows()
        for number, cells in islice(rows, 1):
            is_hint = isinstance(cells, list) and SEPARATOR_HINT.fullmatch(self.separator.join(cells))
            if not is_hint:
                yield number, cells
        yield from rows

    def _literal_rows(self) -> Iterator[Row]:
        separator = self.separator
        for number, line in enumerate(self.file, 1):
            if line is None:
                yield number, TOO_LONG
            else:
                yield number, line.split(separator)

    def _quoted_rows(self) -> Iterator[Row]:
        parser = CsvParser(self.separator)
        line_break_note = f"a quoted cell goes on over a line break. If not, pass {reading_option('quoting', False)}."
        for number, record, well_quoted in parser.records(self.file):
            if record is None:
                yield number, TOO_LONG
                continue
            if not well_quoted:
                self.file.remarks.add("a quote that does not enclose a whole cell was kept as text.", number)
            elif "\n" in record:
                self.file.remarks.add(line_break_note, number)
            yield number, parser.cells(record)

    def _guess_quoting(self) -> bool:
        """Return whether the quotes in a TSV file enclose cells, and note the guess if it matters."""
        if not any(b'"' in block for block in self.file.source.blocks()):
            return False
        if _follows_spreadsheet_quoting(self.file):
            self.guesses.append(
                "the quotes around cells are taken for a spreadsheet's, and removed. "
                f"If they are part of the text, pass {reading_option('quoting', False)}."
            )
            return True
        for line, cells in sample_rows(self._literal_rows()):
            if any(map(_is_in_quotes, cells)):
                self.guesses.append(
                    f"quotes around cells, as on line {line}, are kept as text, since the file as a whole is "
                    f"not quoted as a spreadsheet would. To remove them, pass {reading_option('quoting', True)}."
                )
                break
        return False


class CsvParser:
    """Groups lines into records and splits those into cells. A record spans lines where a quoted cell does."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        mark = re.escape(separator)
        cell = rf'(?: *+"{_QUOTED_TEXT}" *+|(?! *+")[^{mark}]*+)'
        self._complete_record = re.compile(rf"(?>(?:{cell}{mark})*){cell}")
        self._open_record = re.compile(rf'(?>(?:{cell}{mark})*) *+"{_QUOTED_TEXT}')  # ends inside a quoted cell
        self._cell = re.compile(rf'(?: *+(")({_QUOTED_TEXT})" *+|([^{mark}]*+)){mark}')

    def records(self, lines: Iterable[str | None]) -> Iterator[tuple[int, str | None, bool]]:
        """Yield each record's first line number, its text, and whether its quotes are in order.

        The text is None for a line that is too long.
        """
        remaining = iter(lines)
        lookahead: deque[str | None] = deque()
        number = 0
        for next_line in remaining:
            lookahead.append(next_line)
            while lookahead:
                line = lookahead.popleft()
                number += 1
                if line is None or '"' not in line or self._complete_record.fullmatch(line):
                    yield number, line, True
                    continue
                record = self._complete(line, lookahead, remaining)
                if record is None:
                    yield number, line, False
                    continue
                yield number, record, True
                for _ in range(record.count("\n")):
                    lookahead.popleft()
                    number += 1

    def cells(self, record: str) -> list[str]:
        """Return the text of each cell, without the quotes that enclose it."""
        if '"' not in record:
            return record.split(self.separator)
        return [quoted.replace('""', '"') or bare for _, quoted, bare in self.raw_cells(record)]

    def raw_cells(self, record: str) -> list[tuple[str, str, str]]:
        """Return a triple for each cell: ('"', the text between its quotes, ""), or ("", "", its bare text)."""
        return self._cell.findall(record + self.separator)

    def _complete(self, record: str, lookahead: deque[str | None], remaining: Iterator[str | None]) -> str | None:
        """Return the whole record that a line with an open quote begins, or None if it does not end properly.

        The further lines that were looked at are left in `lookahead`.
        """
        if not self._open_record.fullmatch(record):
            return None
        for index in range(_MAX_LINES_A_RECORD):
            if index == len(lookahead):
                try:
                    lookahead.append(next(remaining))
                except StopIteration:
                    return None
            line = lookahead[index]
            if line is None or len(record) + len(line) > MAX_LINE_CHARACTERS:
                return None
            record += "\n" + line
            if _STAYS_OPEN.fullmatch(line):
                continue
            if self._complete_record.fullmatch(record):
                return record
            if not self._open_record.fullmatch(record):
                return None
        return None


def _is_in_quotes(cell: str) -> bool:
    return len(cell) > 1 and cell.startswith('"') and cell.endswith('"')


def _follows_spreadsheet_quoting(lines: Iterable[str | None]) -> bool:
    """Return whether a spreadsheet could have written all these tab-separated lines, and the quotes look like its work.

    A spreadsheet leaves no quote in a bare cell. It quotes either every text, or just the cells that need it.
    """
    parser = CsvParser("\t")
    widths: Counter[int] = Counter()
    quoted_cells = 0
    bare_text_cells = 0
    has_doubled_quote = False
    has_needless_quotes = False
    for _, record, well_quoted in parser.records(lines):
        if not well_quoted:
            return False
        if record is None or ('"' not in record and bare_text_cells > _ENOUGH_BARE_CELLS):
            continue
        cells = parser.raw_cells(record)
        widths[len(cells)] += bool(record.strip())
        for quote, quoted, bare in cells:
            if '"' in bare:
                return False
            if quote:
                quoted_cells += 1
                if '"' in quoted:
                    has_doubled_quote = True
                if not _needs_quotes(quoted, len(cells), widths):
                    has_needless_quotes = True
            elif len(cells) > 1 and bare.strip() and not NUMBER.fullmatch(bare.strip()):
                bare_text_cells += 1

    if not quoted_cells:
        return False
    every_text_is_quoted = not bare_text_cells and quoted_cells > 1
    return has_doubled_quote or not has_needless_quotes or every_text_is_quoted


def _needs_quotes(text: str, row_width: int, widths: Counter[int]) -> bool:
    """Return whether a spreadsheet had a reason to quote a cell. `widths` counts the rows so far by their cells."""
    if "\t" in text:
        # A stray quote that opens in one cell and closes in a later one would join them, and narrow the row.
        usual_width, _ = widths.most_common(1)[0]
        return "\n" not in text and row_width >= max(2, usual_width)
    return any(character in text for character in _NEEDS_QUOTES)
