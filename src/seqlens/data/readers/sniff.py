"""Which format a file has. Its content decides; its extension settles close calls."""

import re
from collections import Counter
from itertools import pairwise
from typing import get_args

from seqlens.core.errors import SeqlensError, suggest
from seqlens.data.readers.babi import StoryTable, are_stories
from seqlens.data.readers.binary import ZIP_SIGNATURE
from seqlens.data.readers.delimited import SEPARATOR_HINT, SEPARATOR_NAMES, DelimitedTable, Quoting
from seqlens.data.readers.header import is_known_name
from seqlens.data.readers.json_table import DECODER, JsonTable
from seqlens.data.readers.lines import TextFile
from seqlens.data.readers.options import Format, ReadOptions
from seqlens.data.readers.streams import ByteSource
from seqlens.data.readers.table import LINE_FORMATS, SAMPLE_CHARACTERS, SAMPLE_ROWS, SCAN_LINE, LineTable, Table
from seqlens.data.readers.xlsx import WorkbookTable

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
JSON_PREAMBLE = r"(?:\s++|//[^\n]*+\n|```\w*+\n)*+"
JSON_ARRAY = re.compile(JSON_PREAMBLE + r'(?:\{\s*"[^"\n]*"\s*:\s*)?\[\s*(?:\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,)')
JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
JSON_BEFORE_TAB = re.compile(r"[^\n]*[\]}] *\t *[^\s,\]}]")  # a TSV file whose sources are JSON
JSON_OVER_LINES = re.compile(JSON_PREAMBLE + r'(?:\{|\[) *\n\s*["\[{]')
LABELLED_LINE = re.compile(r"\s*([-+]?\d|__label__\S+|[A-Z]{2,}:[a-z]+) +\S")
WORD = re.compile(r"[^\W\d_]{2,}")


def open_table(source: ByteSource, options: ReadOptions, need_target: bool) -> Table:
    format = options.format
    if format not in (None, *get_args(Format)):
        raise SeqlensError(f"There is no format {format}. {suggest(str(format), get_args(Format))}")
    if not (head := source.head()):
        raise SeqlensError(f"{source.name} is empty. It should hold one example a line.")
    if format == "xlsx" or head.startswith(ZIP_SIGNATURE):
        return WorkbookTable(source, options.sheet)
    file = TextFile(source, options.encoding)
    if format == "babi":
        return StoryTable(file)
    if format in LINE_FORMATS:
        return LineTable(file, format, options.header)
    if format == "tsv" or (options.separator is not None and format in (None, "csv")):
        return DelimitedTable(file, _checked_separator(options.separator or "\t"), options.quoting)
    start = next(file.pieces())
    is_array = JSON_ARRAY.match(start) and not (JSON_BEFORE_TAB.match(start) or _is_json_lines(start.split("\n")[:9]))
    if format == "json" or (format is None and is_array):
        return JsonTable(file, one_a_line=False, header=options.header)
    lines = _first_lines(file)
    if format == "csv":
        return DelimitedTable(file, _separator(lines, file.name, expected=True) or ",", options.quoting)
    if format == "jsonl" or _is_json_lines(lines):
        return JsonTable(file, one_a_line=True, header=options.header)
    if JSON_OVER_LINES.match(start) or (source.suffix in JSON_SUFFIXES and start.lstrip().startswith(("[", "{"))):
        one_a_line = source.suffix != ".json" and not JSON_OVER_LINES.match(start)
        return JsonTable(file, one_a_line=one_a_line, header=options.header)
    return _text_table(file, lines, options, need_target)


def _text_table(file: TextFile, lines: list[str], options: ReadOptions, need_target: bool) -> Table:
    if lines and (hint := SEPARATOR_HINT.fullmatch(lines[0])):
        return DelimitedTable(file, _checked_separator(hint[1]), options.quoting)
    if are_stories(lines):
        return StoryTable(file)
    if _most([bool(SCAN_LINE.fullmatch(line)) for line in lines]):
        return LineTable(file, "scan", options.header)
    if _most(["|||" in line and "\t" not in line.strip().replace("\t|||\t", "") for line in lines]):
        return LineTable(file, "bars", options.header)
    expected = file.source.suffix in TABLE_SUFFIXES
    if not expected and _is_labelled(lines):
        table = LineTable(file, "label", options.header)
        table.guesses.append("the first word of each line is read as its label. If it is not, pass --format.")
        return table
    if separator := _separator(lines, file.name, expected=expected, may_be_prose=not need_target):
        delimited = DelimitedTable(file, separator, options.quoting)
        if separator != "\t" and not expected and "source" not in lines[0].casefold():
            delimited.guesses.append(f"read as {delimited.format_name}. If it is not, pass --format.")
        return delimited
    if expected:
        return DelimitedTable(file, "," if file.source.suffix == ".csv" else "\t", options.quoting)
    return LineTable(file, "text", options.header)


def _first_lines(file: TextFile) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in file:
        if line is not None and line.strip():
            lines.append(line)
            size += len(line)
            if len(lines) == SAMPLE_ROWS or size > SAMPLE_CHARACTERS:
                break
    return lines


def _most(findings: list[bool]) -> bool:
    return sum(findings) > len(findings) / 2


def _is_json_lines(lines: list[str]) -> bool:
    def is_record(line: str) -> bool:
        try:
            value = DECODER.decode(line)
        except (ValueError, RecursionError):
            # Broken JSON has commas enough to pass for CSV.
            return bool(JSON_OBJECT.match(line)) and "\t" not in line and not JSON_ARRAY.match(line)
        if isinstance(value, dict):
            return len(lines) > 1 or not JSON_ARRAY.match(line)
        return isinstance(value, list) and len(value) > 1 and isinstance(value[0], str)

    lines = [line for line in lines if line.strip() and not line.startswith(("//", "```"))]
    return bool(lines) and lines[0].strip() not in ("[", "{") and _most([is_record(line) for line in lines])


def _is_labelled(lines: list[str]) -> bool:
    """A few labels that look like nothing else, each used many times, before words: "3 + 4" has no label."""
    matches = [LABELLED_LINE.match(line) for line in lines]
    labels = {match[1] for match in matches if match}
    if len(lines) < 10 or not all(matches) or len(labels) > len(lines) / 3 or "\t" in "".join(lines):
        return False
    return _most([len(WORD.findall(line)) > 1 for line in lines])


def _checked_separator(separator: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}.get(separator.lower(), separator)
    if len(separator) != 1 or separator in '" \r\n':
        raise SeqlensError(f"The separator must be tab, or one character other than a quote or a space: {separator!r}.")
    return separator


class _Split:
    """How well one separator explains the first lines."""

    def __init__(self, lines: list[str], separator: str, honours_quotes: bool) -> None:
        self.separator = separator
        quoting = Quoting(separator)
        records = [(text or "", in_order) for _, text, in_order in quoting.records(lines)]
        rows = [quoting.cells(text) for text, _ in records]
        if not honours_quotes:
            rows = max(rows, [line.split(separator) for line in lines], key=_share_with_several_cells)
        # Titles above the table have no separator, and say nothing against it.
        first = next((index for index, row in enumerate(rows[:5]) if len(row) > 1), 0)
        # "word, name, title" among the cells of another separator is running text, not a header.
        self.is_named = any(
            sum(map(is_known_name, row)) > 1 and (separator == "\t" or "\t" not in "".join(row)) for row in rows[:5]
        )
        if self.is_named or len(rows) > 2 * first:
            rows, records = rows[first:], records[first:]
        self.coverage = _share_with_several_cells(rows)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        self.regularity = max(widths.values(), default=0) / max(1, len(rows))
        self.broken_quotes = sum(not in_order for _, in_order in records)
        boundaries = [(left[-1:], right[:1]) for row in rows for left, right in pairwise(row)]
        self.is_prose = _most([right == " " for _, right in boundaries])
        self.is_decimal = _most([left.isdigit() and right.isdigit() for left, right in boundaries])

    @property
    def rank(self) -> tuple[bool, float, int, bool, bool]:
        return self.is_named, round(self.regularity, 1), -self.broken_quotes, not self.is_prose, not self.is_decimal


def _share_with_several_cells(rows: list[list[str]]) -> float:
    return sum(len(row) > 1 for row in rows) / max(1, len(rows))


def _separator(lines: list[str], name: str, *, expected: bool, may_be_prose: bool = False) -> str | None:
    """`expected` says that the file is known to be a table, so a separator needs less evidence."""
    tabs = _Split(lines, "\t", honours_quotes=False)
    marks = [_Split(lines, mark, honours_quotes=True) for mark in ",;|"]
    if not any(split.is_named for split in marks) or tabs.is_named:
        # Text seldom holds a tab, unless as padding after a comma or inside quotes.
        bare = _Split([re.sub(r'"[^"]*"|(?<=[,;])\t', "x", line) for line in lines], "\t", honours_quotes=False)
        has_rival = bare.coverage < 0.5 and any(split.regularity >= 0.9 for split in marks)
        if tabs.is_named or (tabs.coverage >= 0.5 and not has_rival):
            return "\t"
    if expected:
        plausible = [split for split in marks if split.coverage >= 0.5]
    else:
        plausible = [
            split
            for split in marks
            if (split.is_named and split.coverage >= 0.8)
            or (split.regularity >= 0.9 and not (may_be_prose and split.is_prose))
        ]
    plausible.sort(key=lambda split: split.rank, reverse=True)
    if len(plausible) > 1 and plausible[0].rank == plausible[1].rank:
        first, second = (split.separator for split in plausible[:2])
        raise SeqlensError(
            f"{name}: both {SEPARATOR_NAMES.get(first, first)} and {SEPARATOR_NAMES.get(second, second)} could "
            f"separate the cells. Pass --separator '{first}' or --separator '{second}'."
        )
    return plausible[0].separator if plausible else None
