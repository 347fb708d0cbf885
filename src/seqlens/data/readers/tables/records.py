"""Lay records out as the rows of a table. A record is an object of JSON, or a row of Parquet or Arrow."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import repeat
from typing import TypeGuard

from seqlens.data.readers.tables.cells import LIST_FOR_TEXT, TextList
from seqlens.data.readers.tables.chat import unpack_chat
from seqlens.data.readers.tables.table import Unusable, usable_cells
from seqlens.data.readers.text.cleaning import clean_characters, clean_text

_MAX_NESTING = 4
_NAME_OF_TOKENS = re.compile(
    r"(?:^|[\W_])(tokens|words|lemmas|phones|phonemes|graphemes|chars|characters|tags|upos|xpos)$", re.IGNORECASE
)
_LIST = Unusable(LIST_FOR_TEXT)


class RecordColumns:
    """The columns of a series of records, which are the keys of the first ones. A key's letter case does not count.

    Attributes:
        names: The names of the columns, or None if the records are lists of cells.
        is_chat: Whether the first records hold chat messages.
    """

    def __init__(self, first_records: Iterable[object]) -> None:
        names: dict[str, str] = {}  # the first spelling of each key, by its folded form
        self.is_chat = False
        for record in first_records:
            unpacked = unpack_chat(record)
            if unpacked is not record:
                self.is_chat = True
            if isinstance(unpacked, dict):
                for key in _flatten(unpacked):
                    names.setdefault(_fold_key(key), clean_text(key))
        self.names = list(names.values()) or None
        self._indices = {key: index for index, key in enumerate(names)}

    def cells(self, record: object, used: Collection[int]) -> list[str] | str:
        """Return the cells of a record, or the reason why it has none. Only those at `used` need to hold text."""
        if self.is_chat:
            record = unpack_chat(record)
        fields: list[object]
        if self.names is None:
            fields = record if isinstance(record, list) else [record]
        elif isinstance(record, dict):
            fields = [None] * len(self.names)
            for key, field in _flatten(record).items():
                index = self._indices.get(key)
                if index is None:  # Folding is slow, and most keys need none.
                    index = self._indices.get(_fold_key(key))
                if index is not None:
                    fields[index] = field
        else:
            return "not a JSON object"
        return usable_cells(list(map(cell_of, fields, self.names or repeat(""))), used)

    def describe(self) -> list[str]:
        """Return a line on how chat messages are read, if there are any."""
        if not self.is_chat:
            return []
        line = "Chat: one exchange in each record, from the user to the assistant"
        if "system" in self._indices:
            line += '; a system message is the column "system"'
        return [line]


def _flatten(record: Mapping[str, object], depth: int = 1) -> dict[str, object]:
    """Join nested keys with dots, so that {"translation": {"en": ...}} has the column translation.en."""
    flat: dict[str, object] = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth < _MAX_NESTING:
            for inner_key, inner_value in _flatten(value, depth + 1).items():
                flat[f"{key}.{inner_key}"] = inner_value
        else:
            flat[key] = value
    if "translation.language" in flat:
        _spread_languages(flat)
    return flat


def _spread_languages(flat: dict[str, object]) -> None:
    """Give each language a key, where Hugging Face lists the languages of a row beside their translations."""
    languages = flat["translation.language"]
    texts = flat.get("translation.translation")
    if not _are_strings(languages) or not isinstance(texts, list):
        return
    del flat["translation.language"], flat["translation.translation"]
    for language, text in zip(languages, texts, strict=False):
        flat.setdefault(f"translation.{language}", text)


def _fold_key(key: str) -> str:
    return clean_text(key).casefold()


def cell_of(value: object, name: str = "") -> str | Unusable:
    """Return the cell for a value of JSON, whose numbers are strings already.

    A list of strings could be tokens or references. It is joined with spaces if the `name` of its column says tokens.
    Otherwise it stays a list, for the choice of columns to judge.
    """
    if isinstance(value, str):
        return clean_characters(value)
    if isinstance(value, bool):
        return str(value).lower()
    if value is None:
        return ""
    if isinstance(value, Unusable):
        return value
    if not _are_strings(value):
        return _LIST
    if _NAME_OF_TOKENS.search(name):
        return clean_text(" ".join(value))
    return TextList(value)


def _are_strings(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
