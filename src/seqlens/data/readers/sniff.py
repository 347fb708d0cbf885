"""Work out a file's format and choose its reader. The content decides, and the extension settles close calls."""

import re
from collections import Counter
from itertools import pairwise
from typing import get_args

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.option_names import by_interface, reading_option
from seqlens.data.readers.babi_table import BabiTable, are_stories
from seqlens.data.readers.binary import ZIP_SIGNATURE
from seqlens.data.readers.csv_table import SEPARATOR_HINT, SEPARATOR_NAMES, CsvParser, CsvTable
from seqlens.data.readers.header import is_known_name
from seqlens.data.readers.json_table import JSON_DECODER, JsonTable
from seqlens.data.readers.lines import TextFile
from seqlens.data.readers.options import Format, ReadOptions
from seqlens.data.readers.streams import ByteSource
from seqlens.data.readers.table import LINE_FORMATS, SAMPLE_CHARACTERS, SAMPLE_ROWS, SCAN_LINE, LineTable, Table
from seqlens.data.readers.xlsx_table import XlsxTable

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")

_JSON_PREAMBLE = r"(?:\s++|//[^\n]*+\n|```\w*+\n)*+"  # white space, comments and a Markdown fence
# An array of objects or of lists, perhaps as the first value of an object.
_JSON_ARRAY = re.compile(_JSON_PREAMBLE + r'(?:\{\s*"[^"\n]*"\s*:\s*)?\[\s*(?:\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,)')
_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_JSON_BEFORE_TAB = re.compile(r"[^\n]*[\]}] *\t *[^\s,\]}]")  # a TSV file whose sources are JSON
_INDENTED_JSON = re.compile(_JSON_PREAMBLE + r'(?:\{|\[) *\n\s*["\[{]')
_JSON_LINES_EXAMINED = 9

_LABELLED_LINE = re.compile(r"\s*([-+]?\d|__label__\S+|[A-Z]{2,}:[a-z]+) +\S")  # as in SST, fastText and TREC
_MIN_LABELLED_LINES = 10
_WORD = re.compile(r"[^\W\d_]{2,}")

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}
_QUOTED_OR_PADDING = re.compile(r'"[^"]*"|(?<=[,;])\t')
_TOP_ROWS = 5  # in which titles and a header are looked for
_MIN_COVERAGE = 0.5
_MIN_COVERAGE_UNDER_HEADER = 0.8
_MIN_REGULARITY = 0.9


def open_table(source: ByteSource, options: ReadOptions, need_target: bool) -> Table:
    """Return the reader for a file: that of the format in the options, or else of the one that its content shows."""
    format = options.format
    if format not in (None, *get_args(Format)):
        raise SeqlensError(f"There is no format {format}. {suggest(str(format), get_args(Format))}")
    head = source.head()
    if not head:
        raise SeqlensError(f"{source.name} is empty. It should hold one example a line.")
    if format == "xlsx" or head.startswith(ZIP_SIGNATURE):
        return XlsxTable(source, options.sheet)

    file = TextFile(source, options.encoding)
    if format == "babi":
        return BabiTable(file)
    if format in LINE_FORMATS:
        return LineTable(file, format, options.header)
    if format == "tsv" or (options.separator is not None and format in (None, "csv")):
        return CsvTable(file, _checked_separator(options.separator or "\t"), options.quoting)

    start = next(file.pieces())
    if format == "json" or (format is None and _is_json_array(start)):
        return JsonTable(file, one_a_line=False, header=options.header)

    lines = _first_lines(file)
    if format == "csv":
        separator = _find_separator(lines, file.name, known_table=True)
        return CsvTable(file, separator or ",", options.quoting)
    if format == "jsonl" or _is_json_lines(lines):
        return JsonTable(file, one_a_line=True, header=options.header)
    if _INDENTED_JSON.match(start):
        return JsonTable(file, one_a_line=False, header=options.header)
    if source.suffix in _JSON_SUFFIXES and start.lstrip().startswith(("[", "{")):
        return JsonTable(file, one_a_line=source.suffix != ".json", header=options.header)
    return _open_text_table(file, lines, options, need_target)


def _open_text_table(file: TextFile, lines: list[str], options: ReadOptions, need_target: bool) -> Table:
    """Return the reader for text that is not JSON, going by its first `lines`."""
    if lines:
        hint = SEPARATOR_HINT.fullmatch(lines[0])
        if hint:
            return CsvTable(file, _checked_separator(hint[1]), options.quoting)
    if are_stories(lines):
        return BabiTable(file)
    if _mostly([bool(SCAN_LINE.fullmatch(line)) for line in lines]):
        return LineTable(file, "scan", options.header)
    if _mostly([_is_separated_by_bars(line) for line in lines]):
        return LineTable(file, "bars", options.header)

    known_table = file.source.suffix in _TABLE_SUFFIXES
    if not known_table and _is_labelled(lines):
        labelled = LineTable(file, "label", options.header)
        labelled.guesses.append(
            f"the first word of each line is read as its label. If it is not, pass {reading_option('format')}."
        )
        return labelled

    separator = _find_separator(lines, file.name, known_table=known_table, may_be_prose=not need_target)
    if separator:
        table = CsvTable(file, separator, options.quoting)
        if separator != "\t" and not known_table and "source" not in lines[0].casefold():
            table.guesses.append(f"read as {table.format_name}. If it is not, pass {reading_option('format')}.")
        return table
    if file.source.suffix == ".csv":
        return CsvTable(file, ",", options.quoting)
    if known_table:
        return CsvTable(file, "\t", options.quoting)
    return LineTable(file, "text", options.header)


def _first_lines(file: TextFile) -> list[str]:
    """Return the first lines that are not blank."""
    lines: list[str] = []
    size = 0
    for line in file:
        if line is not None and line.strip():
            lines.append(line)
            size += len(line)
            if len(lines) == SAMPLE_ROWS or size > SAMPLE_CHARACTERS:
                break
    return lines


def _mostly(findings: list[bool]) -> bool:
    return sum(findings) > len(findings) / 2


def _is_json_array(start: str) -> bool:
    if not _JSON_ARRAY.match(start) or _JSON_BEFORE_TAB.match(start):
        return False
    return not _is_json_lines(start.split("\n")[:_JSON_LINES_EXAMINED])


def _is_json_lines(lines: list[str]) -> bool:
    lines = [line for line in lines if line.strip() and not line.startswith(("//", "```"))]
    if not lines or lines[0].strip() in ("[", "{"):
        return False
    return _mostly([_is_json_record(line, is_only_line=len(lines) == 1) for line in lines])


def _is_json_record(line: str, is_only_line: bool) -> bool:
    """Return whether a line holds one example as JSON, even if that JSON is broken."""
    try:
        value = JSON_DECODER.decode(line)
    except (ValueError, RecursionError):
        # Broken JSON has commas enough to pass for CSV.
        return bool(_JSON_OBJECT.match(line)) and "\t" not in line and not _JSON_ARRAY.match(line)
    if isinstance(value, dict):
        wraps_all_examples = is_only_line and _JSON_ARRAY.match(line)
        return not wraps_all_examples
    return isinstance(value, list) and len(value) > 1 and isinstance(value[0], str)


def _is_separated_by_bars(line: str) -> bool:
    """Return whether a line is "source ||| target". In a line of TSV, the bars are text."""
    return "|||" in line and "\t" not in line.strip().replace("\t|||\t", "")


def _is_labelled(lines: list[str]) -> bool:
    """Return whether each line is a label and then a text.

    That takes a few labels that look like nothing else, each used many times, before words: "3 + 4" has no label.
    """
    matches = [_LABELLED_LINE.match(line) for line in lines]
    if len(lines) < _MIN_LABELLED_LINES or not all(matches) or "\t" in "".join(lines):
        return False
    labels = {match[1] for match in matches if match}
    if len(labels) > len(lines) / 3:
        return False
    return _mostly([len(_WORD.findall(line)) > 1 for line in lines])


def _checked_separator(separator: str) -> str:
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
        self.is_prose = _mostly([right.startswith(" ") for _, right in neighbours])
        self.is_decimal = _mostly([left[-1:].isdigit() and right[:1].isdigit() for left, right in neighbours])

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


def _find_separator(lines: list[str], name: str, *, known_table: bool, may_be_prose: bool = False) -> str | None:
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
