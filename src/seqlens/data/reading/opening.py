"""From whatever the user gave to a dataset."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.reading.dataset import Dataset
from seqlens.data.reading.formats import open_table
from seqlens.data.reading.in_memory import MemoryDataset
from seqlens.data.reading.lines import TextFile
from seqlens.data.reading.options import Columns, ReadOptions
from seqlens.data.reading.parallel import ParallelDataset
from seqlens.data.reading.streams import ByteSource
from seqlens.data.reading.table_dataset import TableDataset

Data: TypeAlias = str | Path | Sequence[str | Path] | Sequence[tuple[str, str] | tuple[str, str, str] | Example]

DETECT_EVERYTHING = ReadOptions()


def open_data(
    data: Data, options: ReadOptions = DETECT_EVERYTHING, *, remembered: Columns | None = None, need_target: bool = True
) -> Dataset:
    """Open one table, two parallel files or a sequence of pairs. The path "-" is standard input.

    `remembered` are the columns of the training data, which are looked for again where the options name none.
    """
    if isinstance(data, Mapping) or hasattr(data, "columns") or not isinstance(data, os.PathLike | Iterable):
        raise SeqlensError(
            f"Data cannot be a {type(data).__name__}. Give a path, two paths, or a list of (source, target) pairs, "
            "such as list(zip(sources, targets))."
        )
    items: Sequence[object] = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(items, Sequence):
        items = list(items)  # A generator would be spent after one pass.
    paths = [item for item in items[:3] if isinstance(item, str | os.PathLike)]
    if not paths or len(paths) < len(items[:3]):
        return MemoryDataset(items, options, remembered, need_target)
    if len(paths) > 2:
        raise SeqlensError(
            f"Got {len(items):,} paths. Give one table, or two files: the sources and their targets. "
            "A path with spaces needs quotes; in Python, examples are (source, target) pairs."
        )
    sources = [ByteSource(path) for path in paths]
    if len(sources) == 1:
        return TableDataset(open_table(sources[0].spooled(), options, need_target), options, remembered, need_target)
    return _open_parallel(sources, options, remembered)


def _open_parallel(sources: list[ByteSource], options: ReadOptions, remembered: Columns | None) -> Dataset:
    if all(source.path is None for source in sources):
        raise SeqlensError("Standard input can be only one of the two files. Give a path for the other.")
    if options.features is not None or (remembered is not None and remembered.features is not None):
        raise SeqlensError(
            f"Features are needed, and {sources[0].name} and {sources[1].name} give only sources and targets. "
            "Give one table with a column of features."
        )
    for source in sources:
        if not source.spooled().head():
            raise SeqlensError(f"{source.name} is empty. It should hold one example a line.")
    source_file, target_file = (TextFile(source, options.encoding) for source in sources)
    return ParallelDataset(source_file, target_file, options.header)
