"""Turn the typed columns of Arrow into the values of records. Importing this module needs pyarrow."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqlens.data.readers.tables.table import Unusable

_NOT_TEXT = Unusable("binary data or an array where text is needed (give a picture or a clip by the path of its file)")
_PANDAS_INDEX = "__index_level_"
_NEEDLESS_TIME = r"( 00:00:00)?(\.0+)?$"  # pandas stores a date as its midnight, in nanoseconds


class Leaves:
    """The columns of a schema, with each struct taken apart into columns such as translation.en.

    Attributes:
        names: The names of all the columns.
        sampled: Those that may hold text. The others, such as pictures, are read only if the user chooses them.
    """

    def __init__(self, schema: Any) -> None:
        fields = [field for field in _flatten(schema.empty_table()).schema if not field.name.startswith(_PANDAS_INDEX)]
        self.names = [field.name for field in fields]
        self._labels = _class_labels(schema)
        self.sampled = [field.name for field in fields if field.name in self._labels or _is_worth_reading(field)]

    def records(self, batch: Any, wanted: Collection[str]) -> Iterator[dict[str, object]]:
        """Yield the rows of a batch, with the values of the `wanted` columns. The other columns have no text."""
        table = _flatten(pa.Table.from_batches([batch]))
        blank: dict[str, object] = dict.fromkeys(self.names, _NOT_TEXT)
        columns = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name in wanted:
                columns[name] = self._values(name, column)
        for row in range(batch.num_rows):
            yield blank | {name: values[row] for name, values in columns.items()}

    def _values(self, name: str, column: Any) -> list[object]:
        if name in self._labels:
            return [_label(value, self._labels[name]) for value in column.to_pylist()]
        if isinstance(column.type, pa.BaseExtensionType):
            column = column.cast(column.type.storage_type)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if _is_binary(column.type):
            return [_decode(value) for value in column.to_pylist()]
        if not _may_be_text(column.type):
            return [_NOT_TEXT] * len(column)
        if pa.types.is_nested(column.type):
            return column.to_pylist(maps_as_pydicts="strict")

        texts = column.cast(pa.large_string())
        if pa.types.is_floating(column.type):
            texts = pc.if_else(pc.equal(texts, "nan"), None, texts)
        elif pa.types.is_timestamp(column.type):
            texts = pc.replace_substring_regex(texts, _NEEDLESS_TIME, "", max_replacements=1)
        return texts.to_pylist()


def _flatten(table: Any) -> Any:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _is_any(kind: Any, *tests: Callable[[Any], bool]) -> bool:
    return any(test(kind) for test in tests)


def _is_string(kind: Any) -> bool:
    return _is_any(kind, pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)


def _is_binary(kind: Any) -> bool:
    return _is_any(kind, pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view)


def _is_worth_reading(field: Any) -> bool:
    """Return whether a column may hold text. Hugging Face keeps a picture or a clip in one such as image.bytes."""
    if _is_binary(field.type):
        return not field.name.endswith(".bytes")
    return _may_be_text(field.type)


def _may_be_text(kind: Any) -> bool:
    """Return whether a type is text, can be written as text, or is a list or a map of texts or of chat messages."""
    if isinstance(kind, pa.BaseExtensionType):
        return _may_be_text(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _may_be_text(kind.value_type)
    if pa.types.is_map(kind):
        return _is_string(kind.key_type) and _is_string(kind.item_type)
    if _is_any(kind, pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list):
        item = kind.value_type
        return _is_string(item) or (pa.types.is_struct(item) and any(field.name in ("role", "from") for field in item))
    return _is_string(kind) or _is_any(kind, pa.types.is_primitive, pa.types.is_decimal)


def _decode(value: bytes | None) -> str | Unusable | None:
    """Return bytes as text if they are UTF-8. Some writers of Parquet do not mark their strings as such."""
    if value is None:
        return None
    try:
        return value.decode()
    except UnicodeDecodeError:
        return _NOT_TEXT


def _label(value: object, names: dict[int, str]) -> object:
    """Return the name of a class, or the names of a list of classes. The number -1 stands for no label."""
    if isinstance(value, list):
        return [_label(item, names) for item in value]
    if isinstance(value, int):
        return names.get(value)
    return value


def _class_labels(schema: Any) -> dict[str, dict[int, str]]:
    """Return the names of the classes, by their numbers, for each column of what Hugging Face calls a ClassLabel."""
    labels = {}
    with suppress(TypeError, LookupError, ValueError, AttributeError):
        for name, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            if not isinstance(feature, dict):
                continue
            item = feature.get("feature", feature)  # A list has the feature of its items inside.
            if isinstance(item, dict) and item.get("_type") == "ClassLabel":
                labels[name] = dict(enumerate(item["names"]))
    return labels
