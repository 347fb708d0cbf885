"""Work out a file's format and choose its reader. The content decides, and the extension settles close calls."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import get_args

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.option_names import reading_option
from seqlens.data.readers.options import Columns, Format, ReadOptions
from seqlens.data.readers.sniff.json_sniff import has_value_a_line, is_json_document, json_format
from seqlens.data.readers.sniff.lexicon_sniff import is_lexicon
from seqlens.data.readers.sniff.refusals import refuse_annotated
from seqlens.data.readers.sniff.separators import checked_separator, find_separator
from seqlens.data.readers.tables.anki_table import AnkiTable, anki_settings
from seqlens.data.readers.tables.arrow_table import ArrowTable, saved_files
from seqlens.data.readers.tables.babi_table import BabiTable, are_stories
from seqlens.data.readers.tables.csv_table import SEPARATOR_HINT, CsvTable
from seqlens.data.readers.tables.json_table import JsonTable
from seqlens.data.readers.tables.lexicon_table import LexiconTable
from seqlens.data.readers.tables.po_table import DECLARED_CHARSET, PoTable, is_catalogue
from seqlens.data.readers.tables.preview import Preview, mostly
from seqlens.data.readers.tables.table import SCAN_LINE, LineTable, Table, TextTable
from seqlens.data.readers.tables.tmx_table import TmxTable
from seqlens.data.readers.tables.xliff_table import XliffTable
from seqlens.data.readers.tables.xlsx_table import XlsxTable
from seqlens.data.readers.tables.xml_stream import DECLARED_ENCODING, root_name
from seqlens.data.readers.text.binary import binary_format
from seqlens.data.readers.text.encoding import checked_encoding
from seqlens.data.readers.text.lines import TextFile
from seqlens.data.readers.text.streams import ByteSource

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_LABELLED_LINE = re.compile(r"\s*([-+]?\d|__label__\S+|[A-Z]{2,}:[a-z]+) +\S")  # as in SST, fastText and TREC
_MIN_LABELLED_LINES = 10
_WORD = re.compile(r"[^\W\d_]{2,}")
_NAMES = {"xlsx": "a workbook", "parquet": "Parquet", "arrow": "Arrow", "tmx": "TMX", "xliff": "XLIFF", "po": "PO"}


def open_table(source: ByteSource, options: ReadOptions, need_target: bool, remembered: Columns | None = None) -> Table:
    """Return the reader for a file: that of the format in the options, or else of the one that its content shows."""
    format: str | None = options.format
    if format not in (None, *get_args(Format)):
        raise SeqlensError(f"There is no format {format}. {suggest(str(format), get_args(Format))}")
    if source.path is not None and (files := saved_files(source.path)):
        return ArrowTable(source.name, files, "arrow")
    head = source.head()
    if not head:
        raise SeqlensError(f"{source.name} is empty. It should hold one example a line.")

    if format == "xlsx" or binary_format(head) == "xlsx":
        return XlsxTable(source, options.sheet)
    format = format or binary_format(head)
    if format in ("parquet", "arrow"):
        return ArrowTable(source.name, [source], format)

    preview = Preview(TextFile(source, options.encoding), options, need_target, remembered)
    if format is None and options.separator is not None:
        format = "csv"
    if format is None:
        return _recognised_table(preview)
    return _READERS[format](preview)


def refuse_as_parallel(sources: ByteSource, targets: ByteSource, options: ReadOptions) -> None:
    """Raise an error that names the format, unless the lines of two files may be sources and their targets.

    The format "text" in the options says that they are. Both files must be spooled and not empty.
    """
    if options.format == "text":
        return
    json_files = []
    for source in (sources, targets):
        format = binary_format(source.head())
        if format is None:
            preview = Preview(TextFile(source, options.encoding), ReadOptions(), need_target=True)
            format = document_format(preview)
        if format is not None:
            raise _not_parallel_error(f"{source.name} is {_NAMES[format]}")
        if is_json_document(preview):
            raise _not_parallel_error(f"{source.name} is JSON", may_be_text=True)
        refuse_annotated(preview, parallel=True)
        if has_value_a_line(preview):
            json_files.append(source)
    # JSON on one side is a task, such as turning a request into a call. On both, it is mostly two sets of examples.
    if len(json_files) == 2:
        raise _not_parallel_error(f"{sources.name} and {targets.name} are both JSON Lines", may_be_text=True)


def _not_parallel_error(finding: str, may_be_text: bool = False) -> SeqlensError:
    message = (
        f"{finding}, but two files are read as plain text: the sources in one, and their targets on the same lines "
        "of the other. Give one file that holds both sides, and any validation data apart from it."
    )
    if may_be_text:
        message += f" If each whole line is a source or a target, pass {reading_option('format', 'text')}."
    return SeqlensError(message)


def document_format(preview: Preview) -> str | None:
    """Return "tmx", "xliff" or "po" for a file that is one of them, and otherwise None."""
    return _first_match(_DOCUMENTS, preview)


def _recognised_table(preview: Preview) -> Table:
    format = document_format(preview)
    if format is None:
        refuse_annotated(preview)
        format = json_format(preview) or _first_match(_LINE_LAYOUTS, preview)
    if format is None:
        return _separated_table(preview)
    table = _READERS[format](preview)
    if format == "label":
        table.guesses.append(
            f"the first word of each line is read as its label. If it is not, pass {reading_option('format')}."
        )
    return table


def _first_match(recognisers: dict[str, Callable[[Preview], object]], preview: Preview) -> str | None:
    return next((format for format, recognises in recognisers.items() if recognises(preview)), None)


def _separator_hint(preview: Preview) -> str | None:
    hint = SEPARATOR_HINT.fullmatch(preview.lines[0]) if preview.lines else None
    return hint[1] if hint else None


def _is_separated_by_bars(line: str) -> bool:
    """Return whether a line is "source ||| target". In a line of TSV, the bars are text."""
    return "|||" in line and "\t" not in line.strip().replace("\t|||\t", "")


def _is_labelled(preview: Preview) -> bool:
    """Return whether each line is a label and then a text.

    That takes a few labels that look like nothing else, each used many times, before words: "3 + 4" has no label.
    """
    lines = preview.lines
    if preview.suffix in _TABLE_SUFFIXES or len(lines) < _MIN_LABELLED_LINES or "\t" in "".join(lines):
        return False
    matches = [_LABELLED_LINE.match(line) for line in lines]
    labels = {match[1] for match in matches if match}
    if not all(matches) or len(labels) > len(lines) / 3:
        return False
    return mostly(len(_WORD.findall(line)) > 1 for line in lines)


def _separated_table(preview: Preview) -> TextTable:
    """Return the reader of TSV or CSV if a separator explains the lines, and otherwise that of plain text."""
    file = preview.file
    quoting = preview.options.quoting
    known_table = preview.suffix in _TABLE_SUFFIXES
    separator = find_separator(preview.lines, file.name, known_table=known_table, may_be_prose=not preview.need_target)
    if separator:
        table = CsvTable(file, separator, quoting)
        if separator != "\t" and not known_table and "source" not in preview.lines[0].casefold():
            table.guesses.append(f"read as {table.format_name}. If it is not, pass {reading_option('format')}.")
        return table
    if known_table:
        return CsvTable(file, "," if preview.suffix == ".csv" else "\t", quoting)
    return _READERS["text"](preview)


def _csv_table(preview: Preview, default: str | None = None) -> CsvTable:
    """Return the reader for the separator that the user or the file names, else the default, else the likeliest."""
    separator = preview.options.separator
    if separator is None:
        separator = default or _separator_hint(preview)
    if separator is None:
        separator = find_separator(preview.lines, preview.file.name, known_table=True)
    return CsvTable(preview.file, checked_separator(separator or ","), preview.options.quoting)


def _in_declared_encoding(preview: Preview, declaration: re.Pattern[bytes]) -> TextFile:
    """Return the file in the encoding that it declares, unless the user names one or the declaration is false."""
    declared = declaration.search(preview.file.source.head())
    # Bytes that match an ASCII pattern are not UTF-16, and what calls itself UTF-8 or ASCII may have stray bytes.
    if preview.options.encoding is None and declared and not re.match(rb"(?i)utf|(us-)?ascii", declared[1]):
        with suppress(SeqlensError):  # A template has "charset=CHARSET".
            return TextFile(preview.file.source, checked_encoding(declared[1].decode()))
    return preview.file


def _tmx_table(preview: Preview) -> TmxTable:
    return TmxTable(_in_declared_encoding(preview, DECLARED_ENCODING), preview.wanted_names, preview.need_target)


# The recognisers, in the order in which they are tried. Between the two groups come the refusals, and then JSON.
_DOCUMENTS: dict[str, Callable[[Preview], object]] = {
    "tmx": lambda preview: root_name(preview) == "tmx",
    "xliff": lambda preview: root_name(preview) == "xliff",
    "po": is_catalogue,
}
_LINE_LAYOUTS: dict[str, Callable[[Preview], object]] = {
    "csv": _separator_hint,
    "anki": anki_settings,
    "babi": lambda preview: are_stories(preview.lines),
    "scan": lambda preview: mostly(map(SCAN_LINE.fullmatch, preview.lines)),
    "bars": lambda preview: mostly(map(_is_separated_by_bars, preview.lines)),
    "label": _is_labelled,
    "lexicon": is_lexicon,
}

_READERS: dict[str, Callable[[Preview], TextTable]] = {
    "tsv": lambda preview: _csv_table(preview, default="\t"),
    "csv": _csv_table,
    "jsonl": lambda preview: JsonTable(preview.file, one_a_line=True, header=preview.options.header),
    "json": lambda preview: JsonTable(preview.file, one_a_line=False, header=preview.options.header),
    "tmx": _tmx_table,
    "xliff": lambda preview: XliffTable(_in_declared_encoding(preview, DECLARED_ENCODING)),
    "po": lambda preview: PoTable(_in_declared_encoding(preview, DECLARED_CHARSET)),
    "anki": AnkiTable,
    "lexicon": LexiconTable,
    "babi": lambda preview: BabiTable(preview.file),
    "bars": lambda preview: LineTable(preview.file, "bars", preview.options.header),
    "scan": lambda preview: LineTable(preview.file, "scan", preview.options.header),
    "label": lambda preview: LineTable(preview.file, "label", preview.options.header),
    "text": lambda preview: LineTable(preview.file, "text", preview.options.header),
}
