"""Find the character that separates the cells of a CSV or TSV file."""

import re
from collections import Counter
from itertools import pairwise

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import by_interface, reading_option
from seqlens.data.readers.tables.csv_table import SEPARATOR_NAMES, CsvParser
from seqlens.data.readers.tables.known_names import is_known_name
from seqlens.data.readers.tables.preview import mostly

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}
_QUOTED_OR_PADDING = re.compile(r'"[^"]*"|(?<=[,;])\t')
_TOP_ROWS = 5  # in which titles and a header are looked for
_MIN_COVERAGE = 0.5
_MIN_COVERAGE_UNDER_HEADER = 0.8
_MIN_REGULARITY = 0.9


def checked_separator(separator: str) -> str:
    """Return the character that the user means, who may have given its name."""
    separator = _SEPARATOR_WORDS.get(separator.lower(), separator)
    if len(separator) != 1 or separator in '" \r\n':
        raise SeqlensError(f"The separator must be tab, or one character other than a quote or a space: {separator!r}.")
    return separator


class _SeparatorScore:
    """Measures how well one separator explains the first lines of a file.

    Attributes:
        has_header: Whether one of the top rows splits into several known column names.
        coverage: The share of rows that have several cells.
        regularity: The share of rows that have the commonest number of cells, where that is more than one.
        broken_quotes: The number of rows whose quotes do not enclose whole cells.
        is_prose: Whether a space mostly follows the separator, as it follows a comma in a sentence.
        is_decimal: Whether the separator mostly stands between digits, as a decimal comma does.
    """

    def __init__(self, lines: list[str], separator: str, honours_quotes: bool) -> None:
        self.separator = separator
        parser = CsvParser(separator)
        records = list(parser.records(lines))
        rows = [parser.cells(text or "") for _, text, _ in records]
        if not honours_quotes:
            literal_rows = [line.split(separator) for line in lines]
            rows = max(rows, literal_rows, key=_share_with_several_cells)

        self.has_header = any(self._is_header(row) for row in rows[:_TOP_ROWS])
        # Titles above the table have no separator, and say nothing against it.
        titles = _count_titles(rows)
        if self.has_header or len(rows) > 2 * titles:
            rows = rows[titles:]
            records = records[titles:]

        self.coverage = _share_with_several_cells(rows)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        self.regularity = max(widths.values(), default=0) / max(1, len(rows))
        self.broken_quotes = sum(not well_quoted for _, _, well_quoted in records)
        neighbours = [pair for row in rows for pair in pairwise(row)]
        self.is_prose = mostly(right.startswith(" ") for _, right in neighbours)
        self.is_decimal = mostly(left[-1:].isdigit() and right[:1].isdigit() for left, right in neighbours)

    @property
    def rank(self) -> tuple[bool, float, int, bool, bool]:
        """A key by which the better separator is the greater."""
        return self.has_header, round(self.regularity, 1), -self.broken_quotes, not self.is_prose, not self.is_decimal

    def is_plausible(self, known_table: bool, may_be_prose: bool) -> bool:
        if known_table:
            return self.coverage >= _MIN_COVERAGE
        if self.has_header and self.coverage >= _MIN_COVERAGE_UNDER_HEADER:
            return True
        if may_be_prose and self.is_prose:
            return False
        return self.regularity >= _MIN_REGULARITY

    def _is_header(self, row: list[str]) -> bool:
        # "word, name, title" among the cells of a TSV row is running text, not a header.
        if self.separator != "\t" and "\t" in "".join(row):
            return False
        return sum(map(is_known_name, row)) > 1


def _share_with_several_cells(rows: list[list[str]]) -> float:
    return sum(len(row) > 1 for row in rows) / max(1, len(rows))


def _count_titles(rows: list[list[str]]) -> int:
    """Return the number of rows above the first with several cells, or 0 if that is not among the top rows."""
    for index, row in enumerate(rows[:_TOP_ROWS]):
        if len(row) > 1:
            return index
    return 0


def find_separator(lines: list[str], name: str, *, known_table: bool, may_be_prose: bool = False) -> str | None:
    """Return the separator that explains the lines best, or None if they are not a table.

    Args:
        lines: The first lines of the file.
        name: The file's name, for the error if two separators do equally well.
        known_table: The file is known to be a table, so a separator needs less evidence.
        may_be_prose: The file may be running text, whose commas separate nothing.
    """
    scores = [_SeparatorScore(lines, separator, honours_quotes=True) for separator in ",;|"]
    if _is_tab_separated(lines, rivals=scores):
        return "\t"

    plausible = [score for score in scores if score.is_plausible(known_table, may_be_prose)]
    if not plausible:
        return None
    best, *others = sorted(plausible, key=lambda score: score.rank, reverse=True)
    if others and others[0].rank == best.rank:
        raise _ambiguous_separator_error(name, best.separator, others[0].separator)
    return best.separator


def _is_tab_separated(lines: list[str], rivals: list[_SeparatorScore]) -> bool:
    tabs = _SeparatorScore(lines, "\t", honours_quotes=False)
    if tabs.has_header:
        return True
    if tabs.coverage < _MIN_COVERAGE or any(rival.has_header for rival in rivals):
        return False
    if all(rival.regularity < _MIN_REGULARITY for rival in rivals):
        return True
    # Text seldom holds a tab, unless inside quotes or as padding after a comma.
    bare_lines = [_QUOTED_OR_PADDING.sub("x", line) for line in lines]
    return _SeparatorScore(bare_lines, "\t", honours_quotes=False).coverage >= _MIN_COVERAGE


def _ambiguous_separator_error(name: str, first: str, second: str) -> SeqlensError:
    remedy = by_interface(
        f"--separator '{first}' or --separator '{second}'",  # A shell needs the quotes.
        f"{reading_option('separator', first)} or {reading_option('separator', second)}",
    )
    return SeqlensError(
        f"{name}: both {SEPARATOR_NAMES.get(first, first)} and {SEPARATOR_NAMES.get(second, second)} could "
        f"separate the cells. Pass {remedy}."
    )
