"""Take the values out of the tables and columns of pandas, Polars, PyArrow, NumPy and Hugging Face Datasets.

None of these is imported: whoever holds one of their objects has imported the library already.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from seqlens.data.readers.python.values import is_instance
from seqlens.data.readers.tables.table import Unusable

_BATCH_ROWS = 2000
_EMBEDDED = Unusable("a picture, a clip or a sound without a file (save it, and give a column of paths)")
# The names that these libraries give to floats of fewer than 64 bits, and NumPy's name for each.
_NARROW_FLOATS = {
    **dict.fromkeys(["float32", "float", "float[pyarrow]", "torch.float32"], "float32"),
    **dict.fromkeys(["float16", "halffloat", "halffloat[pyarrow]", "torch.float16"], "float16"),
}


@dataclass(frozen=True)
class Frame:
    """A table of Python values, whichever library holds it.

    Attributes:
        kind: What messages call it, such as "DataFrame".
        labels: The label of each column, or None if the columns have only an order.
        rows: Yields the values of each row, from the first, each time that it is called.
        has_integer_labels: Whether its owner knows the columns by integers, which are not their numbers from 1.
    """

    kind: str
    labels: list[str] | None
    rows: Callable[[], Iterator[Sequence[Any]]]
    has_integer_labels: bool = False


def library_frame(data: Any, wanted: Collection[str] = (), min_width: int = 1) -> Frame | None:
    """Return a library's table as a `Frame`, or None if the data is no such table.

    Args:
        data: Any object.
        wanted: The names of the columns that will be looked for.
        min_width: The number of columns that are needed.
    """
    if is_instance(data, "pandas", "DataFrame"):
        return _pandas_frame(data, wanted, min_width)
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_instance(data, "polars", "DataFrame"):
        return frame_of_columns("DataFrame", data.columns, data.get_columns())
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        names = [name for name in data.column_names if not name.startswith("__index_level_")]  # left by pandas
        return frame_of_columns("Arrow table", names, data.select(names).columns)
    if is_instance(data, "datasets", "Dataset", "IterableDataset"):
        return _hugging_face_frame(data)
    if is_instance(data, "numpy", "ndarray"):
        return _numpy_frame(data)
    return None


def frame_of_columns(kind: str, labels: list[str] | None, columns: Sequence[Any]) -> Frame:
    """Return the frame of some equally long columns, each of which can be sliced."""

    def rows() -> Iterator[Sequence[Any]]:
        for start in range(0, max(map(len, columns), default=0), _BATCH_ROWS):
            yield from zip(*(column_values(column[start : start + _BATCH_ROWS]) for column in columns), strict=True)

    return Frame(kind, labels, rows)


def column_values(column: Any) -> list[Any]:
    """Return the values of a Series, an array or any other iterable, as Python's own objects where it has them."""
    if is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return _with_short_floats(column.to_pylist(), column.type)
    if is_instance(column, "polars", "Series"):
        return _with_short_floats(column.to_list(), column.dtype)
    if is_instance(column, "numpy", "ndarray") and column.dtype.kind in "mM":
        return list(column)  # `tolist` would give nanoseconds as integers.
    if hasattr(column, "tolist"):
        return _with_short_floats(column.tolist(), getattr(column, "dtype", None))
    return list(column)


def _with_short_floats(values: list[Any], dtype: object) -> list[Any]:
    """Undo the widening of narrow floats, which turns 0.1 into 0.10000000149011612."""
    name = _NARROW_FLOATS.get(str(dtype).lower())
    if name is None:
        return values
    import numpy as np

    narrow = np.dtype(name).type
    return [float(str(narrow(value))) if isinstance(value, float) else value for value in values]


def _pandas_frame(frame: Any, wanted: Collection[str], min_width: int) -> Frame:
    labels = [_joined_label(label) for label in frame.columns]
    columns = [frame.iloc[:, index].array for index in range(len(labels))]
    has_integer_labels = frame.columns.inferred_type == "integer"
    is_unlabelled = has_integer_labels and list(frame.columns) == list(range(len(labels)))  # as without a header

    # An index mostly holds row numbers or keys. It counts as a column only where it has a name and is needed.
    index_names = [name for name in frame.index.names if isinstance(name, str) and name not in labels]
    if index_names and (len(labels) < min_width or any(name in wanted for name in index_names)):
        columns = [frame.index.get_level_values(name).array for name in index_names] + columns
        labels = index_names + labels
        is_unlabelled = False
    result = frame_of_columns("DataFrame", None if is_unlabelled else labels, columns)
    return replace(result, has_integer_labels=has_integer_labels)


def _joined_label(label: object) -> str:
    """Return a column's label as text. The levels of a MultiIndex are joined with dots, as nested keys are."""
    levels = label if isinstance(label, tuple) else (label,)
    return ".".join(filter(None, map(str, levels)))


def _numpy_frame(array: Any) -> Frame | None:
    if array.dtype.names is not None and array.ndim == 1:
        names = list(array.dtype.names)
        return frame_of_columns("array", names, [array[name] for name in names])
    if array.ndim == 2:
        return frame_of_columns("array", None, [array[:, index] for index in range(array.shape[1])])
    return None


def _hugging_face_frame(dataset: Any) -> Frame | None:
    """Return the frame of a Dataset or an IterableDataset, or None if only its items tell what columns it has."""
    is_stream = is_instance(dataset, "datasets", "IterableDataset")
    if dataset.features is None or (not is_stream and dataset.format["type"] == "custom"):
        return None
    features = {name: kind for name, kind in dataset.features.items() if not name.startswith("__index_level_")}
    dataset = dataset.with_format(None)
    for name, feature in features.items():
        if is_instance(feature, "datasets", "Image", "Audio", "Video"):
            dataset = dataset.cast_column(name, replace(feature, decode=False))

    # Stored models that learned from the keys `source` and `target` have their labels as numbers.
    spells_labels = not {"source", "target"} <= features.keys()

    def rows() -> Iterator[Sequence[Any]]:
        for batch in dataset.iter(_BATCH_ROWS):
            columns = [_feature_values(batch[name], feature, spells_labels) for name, feature in features.items()]
            yield from zip(*columns, strict=True)

    if is_stream:
        kept = list(rows())  # A second pass might download it again, or come in another order.
        return Frame("IterableDataset", list(features), lambda: iter(kept))
    return Frame("Dataset", list(features), rows)


def _feature_values(values: list[Any], feature: Any, spells_labels: bool) -> list[Any]:
    """Return a column of a Dataset with names in place of its class numbers, and paths in place of its media."""
    if is_instance(feature, "datasets", "ClassLabel") and spells_labels:
        names = dict(enumerate(feature.names))
        return [names.get(value) for value in values]  # -1 marks a row without a label.
    if is_instance(feature, "datasets", "Image", "Audio", "Video"):
        return [value and (value["path"] or _EMBEDDED) for value in values]
    return _with_short_floats(values, getattr(feature, "dtype", None))
