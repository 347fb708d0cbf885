"""JSON Lines and JSON arrays, of objects or of lists."""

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
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
BETWEEN_ITEMS = re.compile(r"(?:[\s,]++|//[^\n]*+\n|```\w*+(?=\s))*+")
ARRAY_START = re.compile(r'\[(?=\s*[\[{\]"])|\{\s*"[^"]*"\s*:\s*\[(?=\s*[\[{])')
MAX_NESTING = 4

Item = tuple[int, object, str | None]  # the line, the value, and the reason why there is none


class JsonTable(TextTable):
    def __init__(self, file: TextFile, *, one_a_line: bool, header: bool | None) -> None:
        super().__init__(file)
        self._one_a_line = one_a_line
        self.format_name = "JSON Lines" if one_a_line else "JSON"
        names: dict[str, str] = {}
        for _, value, _ in islice((item for item in self._items() if item[1] is not None), SAMPLE_ROWS):
            if isinstance(value, dict):
                for name in _flattened(value):
                    names.setdefault(_folded(name), clean_text(name))
        self.names = list(names.values()) or None
        self.may_have_header = self.names is None and header is not False
        self._positions = {name: index for index, name in enumerate(names)}

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for line, value, fault in self._items():
            yield line, fault or ([] if value is None else self._cells(value, used))

    def _cells(self, value: object, used: Collection[int]) -> list[str] | str:
        values: list[object]
        if self.names is None:
            values = value if isinstance(value, list) else [value]
        elif isinstance(value, dict):
            values = [None] * len(self.names)
            for name, field in _flattened(value).items():
                index = self._positions.get(name)
                if index is not None or (index := self._positions.get(_folded(name))) is not None:
                    values[index] = field
        else:
            return "not a JSON object"
        if any(index < len(values) and isinstance(values[index], list | dict) for index in used):
            return "a list where text is needed (join tokens with spaces; give each reference a row of its own)"
        return [_text(field) for field in values]

    def _items(self) -> Iterator[Item]:
        return self._line_items() if self._one_a_line else _ItemStream(self.file).items()

    def _line_items(self) -> Iterator[Item]:
        for number, line in enumerate(self.file, 1):
            if line is None or not (line := line.strip()):
                yield number, None, TOO_LONG if line is None else None
                continue
            try:
                yield number, DECODER.decode(_without_last_commas(line)), None
            except (ValueError, RecursionError):
                yield number, None, "not valid JSON"


class _ItemStream:
    """The items of an array, or values that simply follow each other, without holding the whole file."""

    def __init__(self, file: TextFile) -> None:
        self._name = file.name
        self._pieces = file.pieces()
        self._text = ""
        self._position = 0
        self._line = 1

    def items(self) -> Iterator[Item]:
        closers = ""
        while self._skip_to_item():
            if not closers and (start := ARRAY_START.match(self._text, self._position)):
                closers = "]" if start[0] == "[" else "]}"
                self._move_to(start.end())
            elif closers and self._text[self._position] == closers[0]:
                closers = closers[1:]
                self._move_to(self._position + 1)
            elif closers == "}":
                return  # The wrapper's other keys are not examples.
            else:
                yield self._line, self._decode(), None
        if closers:
            raise SeqlensError(f"{self._name}, line {self._line}: the JSON array is cut short. Export the file again.")

    def _skip_to_item(self) -> bool:
        """Move to the next item, with all of it in view if it is within the limit."""
        while True:
            if len(self._text) - self._position <= MAX_LINE_CHARACTERS:
                self._read_on()
            gap = BETWEEN_ITEMS.match(self._text, self._position)
            if gap is None or not gap[0]:
                return self._position < len(self._text)
            self._move_to(gap.end())

    def _read_on(self) -> None:
        for piece in self._pieces:
            self._text, self._position = self._text[self._position :] + piece, 0
            if len(self._text) > 2 * MAX_LINE_CHARACTERS:
                return

    def _decode(self) -> object:
        remedy = f"Mend it, or write one object a line. An item may have {MAX_LINE_CHARACTERS:,} characters."
        try:
            value, end = DECODER.raw_decode(self._text, self._position)
        except json.JSONDecodeError as error:
            self._move_to(error.pos)
            fault = error.msg.removesuffix(" at").removesuffix(" starting")
            raise SeqlensError(f"{self._name}, line {self._line}: not valid JSON ({fault}). {remedy}") from error
        except RecursionError:
            raise SeqlensError(f"{self._name}, line {self._line}: the JSON is nested too deeply. {remedy}") from None
        if end - self._position > MAX_LINE_CHARACTERS:
            raise SeqlensError(f"{self._name}, line {self._line}: the item is too long. {remedy}")
        self._move_to(end)
        return value

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position


def _without_last_commas(line: str) -> str:
    """Hands and other languages leave a comma after the last value, and after the line."""
    line = line.removesuffix(",")
    return line[:-1].rstrip().removesuffix(",") + line[-1] if line.endswith(("}", "]")) else line


def _flattened(record: dict[str, object], depth: int = 1) -> dict[str, object]:
    """Nested keys joined by dots, so that {"translation": {"en": ...}} has the column translation.en."""
    flat: dict[str, object] = {}
    for name, value in record.items():
        if isinstance(value, dict) and depth < MAX_NESTING:
            flat.update({f"{name}.{inner}": field for inner, field in _flattened(value, depth + 1).items()})
        else:
            flat[name] = value
    return flat


def _folded(name: str) -> str:
    return clean_text(name).casefold()


def _text(value: object) -> str:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else "[...]"
