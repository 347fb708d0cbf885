"""Recognise JSON and JSON Lines, even where they are broken, so that they are not taken for CSV."""

import re

from seqlens.data.readers.chat import is_lone_message, unpack_chat
from seqlens.data.readers.json_table import JSON_DECODER
from seqlens.data.readers.preview import Preview, mostly

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_PREAMBLE = r"(?:\s++|//[^\n]*+\n|```\w*+\n)*+"  # white space, comments and a Markdown fence
# An array of objects, of conversations or of lists, perhaps as the first value of an object.
_ARRAY = re.compile(_PREAMBLE + r'(?:\{\s*"[^"\n]*"\s*:\s*)?\[\s*(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,)')
_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_BEFORE_TAB = re.compile(r"[^\n]*[\]}] *\t *[^\s,\]}]")  # a TSV file whose sources are JSON
_INDENTED = re.compile(_PREAMBLE + r'(?:\{|\[) *\n\s*["\[{]')
_LINES_EXAMINED = 9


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
    """Return whether most lines of a file are each a whole JSON object or array."""
    return mostly(isinstance(_decode(line), dict | list) for line in preview.lines)


def has_message_a_line(preview: Preview) -> bool:
    """Return whether each line is one chat message, as in the log of a single conversation."""
    return len(preview.lines) > 1 and all(is_lone_message(_decode(line)) for line in preview.lines)


def _decode(line: str) -> object:
    try:
        return JSON_DECODER.decode(line)
    except (ValueError, RecursionError):
        return None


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
