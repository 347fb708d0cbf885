"""Recognise JSON and JSON Lines, even where they are broken, so that they are not taken for CSV."""

import re

from seqlens.data.readers.tables.chat import is_lone_message, unpack_chat
from seqlens.data.readers.tables.json_table import JSON_DECODER, starts_conversation
from seqlens.data.readers.tables.known_names import is_known_name
from seqlens.data.readers.tables.preview import Preview, mostly, share
from seqlens.data.readers.tables.records import RecordColumns

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_PREAMBLE = r"(?>(?:\s++|//[^\n]*+\n|```\w*+\n)*)"  # white space, comments and a Markdown fence
# An array of objects, of conversations or of lists, perhaps as the first value of an object.
_ARRAY = re.compile(_PREAMBLE + r'(?:\{\s*"[^"\n]*"\s*:\s*)?\[\s*(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,)')
_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_BEFORE_TAB = re.compile(r"[^\n]*[\]}] *\t *[^\s,\]}]")  # a TSV file whose sources are JSON
_INDENTED = re.compile(_PREAMBLE + r'(?:\{|\[) *\n\s*["\[{]')
_SPREAD_OVER_LINES = re.compile(_PREAMBLE + r'\{ *\n\s*"[^"\n]*"\s*:|\s*\[ *\n\s*"[^\n]*", *\n')
_LIST_OF_OBJECTS = re.compile(r'\[(?=\s*\{\s*"(role|from|content|value|parts)")')
_COLUMN_BY_ROW_NUMBER = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*\{(\s*"\d+"\s*:\s*("(?>(\\.|[^"\\])*)"|[\w.-]+)\s*,){2}')
_LINES_EXAMINED = 9
_MIN_DICTIONARY_KEYS = 4


def json_format(preview: Preview) -> str | None:
    """Return "json" or "jsonl" for a file that is one of them, and otherwise None."""
    if _is_array(preview.text):
        return "json"
    if _are_records(preview.lines):
        return "jsonl"
    if _INDENTED.match(preview.text):
        return "json"
    if preview.suffix in _SUFFIXES and preview.text.lstrip().startswith(("[", "{")):
        return "json" if preview.suffix == ".json" else "jsonl"
    return None


def has_value_a_line(preview: Preview) -> bool:
    """Return whether most lines are each a record. Under a name that says JSON, any array or string will do."""
    if preview.suffix in _SUFFIXES:
        return mostly(line.lstrip().startswith(("{", "[", '"')) and _decode(line) is not None for line in preview.lines)
    return mostly(map(_is_whole_record, preview.lines))


def is_json_document(preview: Preview) -> bool:
    """Return whether a file is one JSON value, or a series of indented ones, so that its lines mean nothing."""
    if len(preview.lines) > 1 and _decode(preview.lines[0]) is not None:
        return False
    if preview.suffix in _SUFFIXES and preview.text.lstrip().startswith("["):
        return True
    return bool(_ARRAY.match(preview.text) or _SPREAD_OVER_LINES.match(preview.text))


def is_chat(preview: Preview) -> bool:
    """Return whether a file is JSON with lists of chat messages. Its first block is enough to tell."""
    if json_format(preview) is None:
        return False
    return any(starts_conversation(preview.text, bracket.end()) for bracket in _LIST_OF_OBJECTS.finditer(preview.text))


def starts_as_object(text: str) -> bool:
    return _OBJECT.match(text) is not None


def first_keys(preview: Preview) -> list[str]:
    """Return the columns that the first record of a JSON file has. There are none if it is no whole object."""
    if json_format(preview) is None:
        return []
    array = _ARRAY.match(preview.text) if _is_array(preview.text) else None
    start = preview.text.find("{", array[0].find("[") if array else 0)
    try:
        record, _ = JSON_DECODER.raw_decode(preview.text, max(start, 0))
    except (ValueError, RecursionError):
        return []
    return RecordColumns([record]).names or []


def is_one_object(preview: Preview) -> bool:
    """Return whether a file is one object that holds all the examples: a dictionary, or a table by its columns."""
    if sum(line.startswith("{") for line in preview.lines) > 1:
        return False
    if _COLUMN_BY_ROW_NUMBER.match(preview.text):
        return True
    value = _decode(preview.text) if starts_as_object(preview.text) else None
    if not isinstance(value, dict) or len(value) < _MIN_DICTIONARY_KEYS or value.keys() & preview.wanted_names:
        return False
    return all(isinstance(item, str) for item in value.values()) and share(map(is_known_name, value)) < 0.2


def has_message_a_line(preview: Preview) -> bool:
    """Return whether each line is one chat message, as in the log of a single conversation."""
    return len(preview.lines) > 1 and all(is_lone_message(_decode(line)) for line in preview.lines)


def _decode(line: str) -> object:
    try:
        return JSON_DECODER.decode(line)
    except (ValueError, RecursionError):
        return None


def _is_whole_record(line: str) -> bool:
    """Return whether a line is an object, or an array of texts or objects. An array of numbers is ordinary text."""
    is_array = line.lstrip().startswith("[") and '"' in line
    return (is_array or bool(_OBJECT.match(line))) and _decode(line) is not None


def _is_array(start: str) -> bool:
    if not _ARRAY.match(start) or _BEFORE_TAB.match(start):
        return False
    return not _are_records(start.split("\n")[:_LINES_EXAMINED])


def _are_records(lines: list[str]) -> bool:
    lines = [line for line in lines if line.strip() and not line.startswith(("//", "```"))]
    if not lines or lines[0].strip() in ("[", "{"):
        return False
    return mostly(_is_record(line, is_only_line=len(lines) == 1) for line in lines)


def _is_record(line: str, is_only_line: bool) -> bool:
    """Return whether a line holds one example as JSON, even if that JSON is broken."""
    value = _decode(line)
    if value is None:
        # Broken JSON has commas enough to pass for CSV.
        return bool(_OBJECT.match(line)) and "\t" not in line and not _ARRAY.match(line)
    if isinstance(value, dict):
        wraps_all_examples = is_only_line and _ARRAY.match(line)
        return not wraps_all_examples
    if not isinstance(value, list) or len(value) < 2:
        return False
    is_conversation = not is_only_line and unpack_chat(value) is not value
    return is_conversation or isinstance(value[0], str)
