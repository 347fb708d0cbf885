"""Write the values of Python, NumPy and pandas as the text that a file's cells would hold."""

import os
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from numbers import Number, Real
from typing import Any
from uuid import UUID

from seqlens.data.readers.tables.cells import LIST_FOR_TEXT
from seqlens.data.readers.tables.table import Unusable

# The markers of pandas and of NumPy's masked arrays, known by name so that neither need be imported.
_MISSING_TYPES = frozenset(["NoneType", "NAType", "NaTType", "MaskedConstant"])
_PRINTABLE = (Number, date, time, timedelta, UUID)


def is_instance(value: object, module: str, *class_names: str) -> bool:
    """Return whether a value is of one of these classes of a library, without importing the library."""
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in class_names)


def text_of(value: Any) -> str | None:
    """Return a value as text, which is empty if the value is missing. A list, or any other object, gives None.

    One missing value turns a column of integers into floats, and pandas has no type for a date without a time. So a
    whole float loses its ".0" and midnight is left out. The rest of the column has no say, since a value must read
    the same in training and in a later table of one row.
    """
    if isinstance(value, str):
        return str.__str__(value)  # A subclass, such as an enumeration, becomes the plain string.
    if type(value).__name__ in _MISSING_TYPES:
        return ""
    if isinstance(value, bytes):
        return _decoded(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if is_instance(value, "numpy", "datetime64"):
        return text_of(value.astype("datetime64[us]").item())
    if isinstance(value, _PRINTABLE):
        if value != value:  # NaN is unequal to itself.
            return ""
        return str(value).removesuffix(".0" if isinstance(value, Real) else " 00:00:00")
    if getattr(value, "ndim", None) == 0:  # one of NumPy's booleans, or a tensor of one number
        return text_of(value.item())
    return None


def cell_of(value: object) -> str | Unusable:
    """Return a value as text, or else the reason why it is none."""
    text = text_of(value)
    if text is not None:
        return text
    if isinstance(value, Unusable):
        return value
    if isinstance(value, bytes):
        return Unusable("bytes that are not UTF-8 where text is needed (decode them first)")
    if isinstance(value, list | tuple) or is_instance(value, "numpy", "ndarray"):
        return Unusable(LIST_FOR_TEXT)
    return Unusable(f"a value of type {type(value).__name__} where text is needed")


def as_record(item: Any) -> Mapping[Any, Any] | None:
    """Return an item with named fields as a mapping: a dict, a namedtuple, a dataclass or a row of a table."""
    if isinstance(item, Mapping):
        return item
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return dict(zip(item._fields, item, strict=True))
    if is_dataclass(item) and not isinstance(item, type | Unusable):
        return {field.name: getattr(item, field.name) for field in fields(item)}
    if is_instance(item, "pandas", "Series") or is_instance(item, "sqlite3", "Row"):
        return dict(item)
    return None


def as_json(value: Any) -> object:
    """Return a value as the reader of JSON would give it: texts, in dicts and lists. None stays None."""
    if value is None or type(value) is str:
        return value
    record = as_record(value)
    if record is not None:
        return {str(key): as_json(field) for key, field in record.items()}
    # pandas keeps the lists of a Parquet file as arrays of objects.
    is_list = isinstance(value, list | tuple) or (is_instance(value, "numpy", "ndarray") and value.ndim == 1)
    if is_list and all(isinstance(item, str | Mapping) for item in value[:1]):  # tokens or messages, and no numbers
        return list(map(as_json, value))
    return cell_of(value)


def _decoded(content: bytes) -> str | None:
    try:
        return content.decode()
    except UnicodeDecodeError:  # a picture, say
        return None
