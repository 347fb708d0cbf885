"""The reader of JSON Lines and of JSON arrays. Each example is an object, or a list of cells."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import islice

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError
from seqlens.data.readers.cleaning import clean_text
from seqlens.data.readers.lines import TOO_LONG, TextFile
from seqlens.data.readers.table import SAMPLE_ROWS, Row, TextTable

# Numbers stay as they are written: 1e5 and 1.50 are text like any other.
JSON_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_BETWEEN_ITEMS = re.compile(r"(?:[\s,]++|//[^\n]*+\n|```\w*+(?=\s))*+")  # commas, comments and Markdown fences
_ARRAY_START = re.compile(r'\[(?=\s*[\[{\]"])|\{\s*"[^"]*"\s*:\s*\[(?=\s*[\[{])')  # either [ or {"key": [
_MAX_NESTING = 4

Item = tuple[int, object, str | None]  # the line, the value, and the reason why there is none


class JsonTable(TextTable):
    """A table whose rows are JSON values. The keys of the first objects are its columns.

    Args:
        file: The text.
        one_a_line: Whether the file is JSON Lines, in which a broken line is skipped. In other JSON it is an error.
        header: Whether the first of a series of lists names the columns, if the user has said.
    """

    def __init__(self, file: TextFile, *, one_a_line: bool, header: bool | None) -> None:
        super().__init__(file)
        self._one_a_line = one_a_line
        self.format_name = "JSON Lines" if one_a_line else "JSON"

        names: dict[str, str] = {}  # the first spelling of each key, by its folded form
        values = (value for _, value, _ in self._items() if value is not None)
        for value in islice(values, SAMPLE_ROWS):
            if isinstance(value, dict):
                for key in _flatten(value):
                    names.setdefault(_fold_key(key), clean_text(key))
        self.names = list(names.values()) or None
        self.may_have_header = self.names is None and header is not False
        self._column_indices = {key: index for index, key in enumerate(names)}

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for line, value, fault in self._items():
            if value is None:
                yield line, fault or []
            else:
                yield line, self._cells(value, used)

    def _cells(self, value: object, used: Collection[int]) -> list[str] | str:
        """Return the cells of one JSON value, or the reason why it has none."""
        fields: list[object]
        if self.names is None:
            fields = value if isinstance(value, list) else [value]
        elif isinstance(value, dict):
            fields = [None] * len(self.names)
            for key, field in _flatten(value).items():
                index = self._column_indices.get(key)
                if index is None:  # Folding is slow, and most keys need none.
                    index = self._column_indices.get(_fold_key(key))
                if index is not None:
                    fields[index] = field
        else:
            return "not a JSON object"
        if any(index < len(fields) and isinstance(fields[index], list | dict) for index in used):
            return "a list where text is needed (join tokens with spaces; give each reference a row of its own)"
        return [_cell_text(field) for field in fields]

    def _items(self) -> Iterator[Item]:
        if self._one_a_line:
            return self._line_items()
        return _JsonStream(self.file).items()

    def _line_items(self) -> Iterator[Item]:
        for number, line in enumerate(self.file, 1):
            if line is None:
                yield number, None, TOO_LONG
                continue
            line = line.strip()
            if not line:
                yield number, None, None
                continue
            try:
                yield number, JSON_DECODER.decode(_strip_trailing_commas(line)), None
            except (ValueError, RecursionError):
                yield number, None, "not valid JSON"


class _JsonStream:
    """Parses the items of an array, or values that simply follow each other, without holding the whole file."""

    def __init__(self, file: TextFile) -> None:
        self._name = file.name
        self._pieces = file.pieces()
        self._buffer = ""
        self._position = 0  # in the buffer
        self._line = 1  # of that position, in the file

    def items(self) -> Iterator[Item]:
        closers = ""  # the brackets that have yet to close: "]" in an array, and "]}" if an object wraps it
        while self._skip_to_item():
            if not closers:
                start = _ARRAY_START.match(self._buffer, self._position)
                if start:
                    closers = "]" if start[0] == "[" else "]}"
                    self._move_to(start.end())
                    continue
            if closers and self._buffer[self._position] == closers[0]:
                closers = closers[1:]
                self._move_to(self._position + 1)
            elif closers == "}":
                return  # The wrapper's other keys are not examples.
            else:
                line = self._line
                yield line, self._decode_item(), None
        if closers:
            raise SeqlensError(f"{self._name}, line {self._line}: the JSON array is cut short. Export the file again.")

    def _skip_to_item(self) -> bool:
        """Move to the next item, and return whether there is one. If it is within the limit, all of it is buffered."""
        while True:
            if len(self._buffer) - self._position <= MAX_LINE_CHARACTERS:
                self._fill_buffer()
            gap = _BETWEEN_ITEMS.match(self._buffer, self._position)
            if gap is None or not gap[0]:
                return self._position < len(self._buffer)
            self._move_to(gap.end())

    def _fill_buffer(self) -> None:
        for piece in self._pieces:
            self._buffer = self._buffer[self._position :] + piece
            self._position = 0
            if len(self._buffer) > 2 * MAX_LINE_CHARACTERS:
                return

    def _decode_item(self) -> object:
        try:
            value, end = JSON_DECODER.raw_decode(self._buffer, self._position)
        except json.JSONDecodeError as error:
            self._move_to(error.pos)
            fault = error.msg.removesuffix(" at").removesuffix(" starting")
            raise self._item_error(f"not valid JSON ({fault})") from error
        except RecursionError:
            raise self._item_error("the JSON is nested too deeply") from None
        if end - self._position > MAX_LINE_CHARACTERS:
            raise self._item_error("the item is too long")
        self._move_to(end)
        return value

    def _item_error(self, fault: str) -> SeqlensError:
        return SeqlensError(
            f"{self._name}, line {self._line}: {fault}. Mend it, or write one object a line. "
            f"An item may have {MAX_LINE_CHARACTERS:,} characters."
        )

    def _move_to(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position


def _strip_trailing_commas(line: str) -> str:
    """Remove a comma after the line and one after its last value, which people and other languages leave there."""
    line = line.removesuffix(",")
    if not line.endswith(("}", "]")):
        return line
    return line[:-1].rstrip().removesuffix(",") + line[-1]


def _flatten(record: dict[str, object], depth: int = 1) -> dict[str, object]:
    """Join nested keys with dots, so that {"translation": {"en": ...}} has the column translation.en."""
    flat: dict[str, object] = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth < _MAX_NESTING:
            for inner_key, inner_value in _flatten(value, depth + 1).items():
                flat[f"{key}.{inner_key}"] = inner_value
        else:
            flat[key] = value
    return flat


def _fold_key(key: str) -> str:
    return clean_text(key).casefold()


def _cell_text(value: object) -> str:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, bool):
        return str(value).lower()
    if value is None:
        return ""
    return "[...]"  # a list or an object, in a column that is not used
