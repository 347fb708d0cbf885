"""Work out what a Python object holds: a table, a few columns side by side, or a series of items."""

import io
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set, Sized
from typing import Any

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.wording import counted
from seqlens.data.readers.columns.lookup import as_number
from seqlens.data.readers.columns.names import SPLITS
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.python.in_memory import ITEM_FIELDS
from seqlens.data.readers.python.libraries import Frame, column_values, frame_of_columns, library_frame
from seqlens.data.readers.python.table import FrameTable, PythonTable, RecordTable, table_of_frame
from seqlens.data.readers.python.values import as_json, as_record, is_instance, text_of
from seqlens.data.readers.tables.chat import unpack_chat
from seqlens.data.readers.tables.known_names import is_known_name
from seqlens.data.readers.tables.preview import share
from seqlens.data.readers.text.tally import excerpt

_MAX_PARTS = 3  # of a plain example: a source, a target and features
_MAX_ROW_WIDTH = 20  # A few sequences that are longer than this are columns, and not rows.
_MAX_LISTED = 6
_FORMS = "a path, two paths, a DataFrame, a Dataset, a dict of columns, or a list of dicts or of (source, target) pairs"


def wanted_names(options: ReadOptions, remembered: Columns | None) -> set[str]:
    """Return the names of the columns that will be looked for."""
    choices: list[object] = list(options.columns.values())
    if remembered is not None:
        choices += [remembered.source, remembered.second_source, remembered.target, remembered.features]
    return {choice for choice in choices if isinstance(choice, str)}


def frame_of(data: Any, wanted: Collection[str] = (), min_width: int = 1) -> Frame | None:
    """Return a library's table or a dict of columns as a `Frame`, or else None. See `library_frame`."""
    if isinstance(data, Mapping):
        return _frame_of_mapping(data, wanted)
    return library_frame(data, wanted, min_width)


def read_shape(
    data: Any, options: ReadOptions, remembered: Columns | None, need_target: bool
) -> PythonTable | Sequence[Any]:
    """Return data as a table if it has columns to choose from, and otherwise as paths, texts or plain examples."""
    wanted = wanted_names(options, remembered)
    frame = frame_of(data, wanted, min_width=1 + need_target)
    if frame is not None:
        return table_of_frame(frame, options)
    if isinstance(data, Mapping):
        refuse_one_row(data, wanted)
        _check_pairs(data)
        return list(data.items())

    items = items_of(data)
    max_parts = _MAX_PARTS + ("second_source" in options.columns or bool(remembered and remembered.second_source))
    if _are_columns(items, max_parts):
        names = [f"column {number}" for number in range(1, len(items) + 1)]
        _check_lengths(names, items)
        return list(zip(*map(column_texts, items, names), strict=True))

    first = first_given(items)
    if _is_plain_example(first, options, remembered, max_parts):
        return items
    if isinstance(first, Mapping) and {"source", "target"} <= first.keys():
        return RecordTable("list", lambda: map(_with_floats_as_written, items))
    if is_record(first):
        return RecordTable("list", lambda: items)
    if is_column(first) and all(is_column(item) and len(item) == len(first) for item in items):
        return FrameTable(Frame("list", None, lambda: map(column_values, items)), options)
    return items


def items_of(data: Any) -> Sequence[Any]:
    """Return the items of a list, a Series, a generator or a map-style dataset, so that they can be read again."""
    kind = type(data).__name__
    if isinstance(data, list | tuple):
        return data
    if isinstance(data, bytes | bytearray | memoryview):
        raise SeqlensError(f"Got {kind}, which is neither a path nor a list. Decode it to text first.")
    if hasattr(type(data), "columns"):  # Going through another library's table may give the names of its columns.
        raise SeqlensError(f"This kind of {kind} cannot be read. Turn it into a pandas DataFrame or a dict of columns.")
    if getattr(data, "ndim", None) != 0 and isinstance(data, Iterable):
        return column_values(data)
    if isinstance(data, Sized) and hasattr(data, "__getitem__") and text_of(data) is None:
        return [data[index] for index in range(len(data))]
    raise SeqlensError(f"Data cannot be a {kind}. Give {_FORMS}.")


def first_given(items: Iterable[Any]) -> Any:
    """Return the first item that is not missing, or None."""
    return next((item for item in items if text_of(item) != ""), None)


def is_record(item: object) -> bool:
    """Return whether an item has named fields, or is a list of chat messages."""
    value = as_json(item)
    return isinstance(unpack_chat(value), dict)


def is_column(value: object) -> bool:
    """Return whether a value is a series of values in order: a list, a Series or an array, but no text and no dict."""
    if isinstance(value, str | bytes | Mapping | Set | io.IOBase) or _is_table(value):
        return False
    return isinstance(value, Iterable) and isinstance(value, Sized) and getattr(value, "ndim", 1) > 0


def column_texts(column: Any, name: str) -> list[str]:
    """Return the text of each value in a column, which messages call `name`."""
    texts = []
    for number, value in enumerate(column_values(column), 1):
        text = text_of(value)
        if text is None:
            raise SeqlensError(f"Value {number} of {name} is {excerpt(repr(value), 60)}, not text.")
        texts.append(text)
    return texts


def refuse_one_row(data: Mapping[Any, Any], wanted: Collection[str]) -> None:
    """Raise an error if the keys of a dict look like the names of columns, and not like sources."""
    if len(data) > _MAX_ROW_WIDTH:
        return
    are_names = len(data) > 1 and all(is_known_name(str(key)) for key in data)
    if are_names or "source" in data or any(name in data for name in wanted):
        raise SeqlensError(
            f"The dict with the keys {_listed(data)} looks like one row. Give a list of such dicts. "
            "If each key is a source, give a list of the keys, or of (source, target) pairs."
        )


def goes_by_names(item: object, options: ReadOptions, remembered: Columns | None) -> bool:
    """Return whether an item is a namedtuple whose names say that its fields are not in the order of an example."""
    names = getattr(item, "_fields", ())
    if "Index" in names or any(choice in names for choice in options.columns.values()):  # as from `itertuples`
        return True
    if remembered is None:
        return False
    source_count = 1 + bool(remembered.second_source)
    return remembered.source in names[1:] or remembered.target in names[source_count + 1 :]


def _is_plain_example(item: Any, options: ReadOptions, remembered: Columns | None, max_parts: int) -> bool:
    """Return whether an item is an example whose parts have fixed places, so that there is no column to choose."""
    choices = options.columns.values()
    if isinstance(item, Mapping):
        return "source" in item and set(item) <= set(ITEM_FIELDS) and not any(choice in item for choice in choices)
    if not isinstance(item, tuple | list):
        return isinstance(item, Example)
    if goes_by_names(item, options, remembered):
        return False
    if any(text_of(value) is None for value in item[:1]):  # two sources in a tuple of their own, or chat messages
        return isinstance(item, tuple) or not is_record(item)
    if options.header or len(item) > max_parts:
        return False
    # Options that fit no column of these items are meant for a file that is given beside them.
    texts = list(map(text_of, item))
    return not choices or not all(choice in texts or 0 < (as_number(choice) or 0) <= len(item) for choice in choices)


def _are_columns(items: Sequence[Any], max_parts: int) -> bool:
    """Tell a few columns, as in `(sources, targets)`, from a few rows."""
    if not 2 <= len(items) <= _MAX_PARTS or not all(map(is_column, items)):
        return False
    longest = max(map(len, items))
    if longest > _MAX_ROW_WIDTH:
        return True
    if any(isinstance(item, tuple) for item in items):
        return False
    if any(is_instance(item, "pandas", "Series") for item in items) and isinstance(items, list):
        return not all(item.index.inferred_type == "string" for item in items if hasattr(item, "iloc"))
    if longest > max_parts:
        return isinstance(items, tuple) or len(items) == 2
    return isinstance(items, tuple) and not all(isinstance(item, list) for item in items)


def _frame_of_mapping(data: Mapping[Any, Any], wanted: Collection[str]) -> Frame | None:
    values = list(data.values())
    if not values:
        return None
    if any(map(_is_table, values)) or (share(key in SPLITS for key in data) >= 0.5 and all(map(_holds_rows, values))):
        raise SeqlensError(
            f"The {type(data).__name__} holds the splits {_listed(data)}. Give one of them, such as "
            f"`data[{next(iter(data))!r}]`. `train` takes the one for validation as `valid`."
        )
    if all(isinstance(value, Mapping) and not any(isinstance(key, str) for key in value) for value in values):
        index = dict.fromkeys(key for value in values for key in value)  # as `DataFrame.to_dict` gives
        values = [[value.get(key) for key in index] for value in values]
    values = [list(value) if isinstance(value, Iterator) else value for value in values]

    labels = [str(key) for key in data]
    if not all(map(is_column, values)) or not _are_column_names(labels, list(map(len, values)), wanted):
        return None
    _check_lengths([excerpt(label) for label in labels], values)
    return frame_of_columns("dict", labels, [column_values(value) for value in values])


def _are_column_names(keys: list[str], lengths: list[int], wanted: Collection[str]) -> bool:
    """Tell a dict of columns from one that gives each word a list, which has more keys than values under a key."""
    if min(lengths) >= max(2, len(keys)) or max(lengths) > max(_MAX_ROW_WIDTH, len(keys)):
        return True
    if len(keys) > _MAX_ROW_WIDTH:
        return False
    return any(key in wanted for key in keys) or share(map(is_known_name, keys)) >= 0.5


def _with_floats_as_written(record: Any) -> Any:
    """Keep the ".0" of a source or a target, with which stored models have learned it."""
    if not isinstance(record, Mapping):
        return record
    floats = [key for key in ("source", "target") if isinstance(record.get(key), float) and text_of(record[key])]
    return {**record, **{key: str(record[key]) for key in floats}}


def _check_pairs(data: Mapping[Any, Any]) -> None:
    if any(text_of(value) is None for value in data.values()):
        raise SeqlensError(
            f"The dict with the keys {_listed(data)} is neither a dict of columns nor one from each source to its "
            "target. Give a list of (source, target) pairs, with a pair for each reference and tokens joined by spaces."
        )
    if data and all(map(_is_file, data.values())):
        raise SeqlensError("The values of the dict are paths. Give one path, or a list of two.")


def _is_table(value: object) -> bool:
    return hasattr(type(value), "columns") or hasattr(type(value), "column_names")


def _holds_rows(value: Any) -> bool:
    if is_column(value):
        return text_of(first_given(value)) is None
    return as_record(value) is not None or _is_file(value)


def _is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isfile(value)  # noqa: PTH113 (it never raises)


def _check_lengths(names: Sequence[str], columns: Sequence[Sized]) -> None:
    for name, column in zip(names, columns, strict=True):
        if len(column) != len(columns[0]):
            raise SeqlensError(
                f"The columns must be equally long, but {names[0]} has {counted(len(columns[0]), 'value')} and {name} "
                f"has {len(column):,}. Look for a lost value, or give a list of (source, target) pairs."
            )


def _listed(data: Mapping[Any, Any]) -> str:
    keys = [excerpt(str(key)) for key in list(data)[:_MAX_LISTED]]
    if len(data) > _MAX_LISTED:
        keys.append("...")
    return ", ".join(keys)
