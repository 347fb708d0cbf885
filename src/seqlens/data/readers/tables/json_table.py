"""The reader of JSON Lines and of JSON arrays. Each example is an object, a list of cells or a conversation."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import islice

from seqlens.core.constants import MAX_LINE_CHARACTERS
from seqlens.core.errors import SeqlensError
from seqlens.data.readers.tables.chat import is_lone_message
from seqlens.data.readers.tables.records import RecordColumns
from seqlens.data.readers.tables.table import SAMPLE_ROWS, Row, TextTable
from seqlens.data.readers.text.lines import TOO_LONG, TextFile

# Numbers stay as they are written: 1e5 and 1.50 are text like any other.
JSON_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_BETWEEN_ITEMS = re.compile(r"(?>(?:[\s,]++|//[^\n]*+\n|```\w*+(?!\S))*)")  # commas, comments and Markdown fences
_ARRAY_START = re.compile(r'\[(?=\s*[\[{\]"])|\{\s*"[^"]*"\s*:\s*\[(?=\s*[\[{])')  # either [ or {"key": [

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

        values = (value for _, value, _ in self._items() if value is not None)
        self._columns = RecordColumns(islice(values, SAMPLE_ROWS))
        self.names = self._columns.names
        self.may_have_header = self.names is None and header is not False

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for line, value, fault in self._items():
            if value is None:
                yield line, fault or []
            else:
                yield line, self._columns.cells(value, used)

    def describe(self) -> list[str]:
        return super().describe() + self._columns.describe()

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
                if start and not starts_conversation(self._buffer, start.end()):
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


def starts_conversation(text: str, position: int) -> bool:
    """Return whether the items of an array, from `position` on, are the messages of one example and not examples."""
    gap = _BETWEEN_ITEMS.match(text, position)
    try:
        first_item, _ = JSON_DECODER.raw_decode(text, gap.end() if gap else position)
    except (ValueError, RecursionError):
        return False
    return is_lone_message(first_item)


def _strip_trailing_commas(line: str) -> str:
    """Remove a comma after the line and one after its last value, which people and other languages leave there."""
    line = line.removesuffix(",")
    if not line.endswith(("}", "]")):
        return line
    return line[:-1].rstrip().removesuffix(",") + line[-1]
