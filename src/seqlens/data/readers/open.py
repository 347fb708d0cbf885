"""From whatever the user gave to a dataset."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers.dataset import Adjusted, Dataset
from seqlens.data.readers.in_memory import MemoryDataset
from seqlens.data.readers.lines import TextFile
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.parallel import ParallelDataset
from seqlens.data.readers.sniff import open_table
from seqlens.data.readers.streams import ByteSource
from seqlens.data.readers.table_dataset import TableDataset

Item: TypeAlias = tuple[str, str] | tuple[str, str, str] | tuple[tuple[str, str], str] | Example
Data: TypeAlias = str | Path | Sequence[str | Path] | Sequence[Item]

DETECT_EVERYTHING = ReadOptions()
_SENTENCE = re.compile(r"[^/\\]* [^/\\]*(?<!\.\w\w\w)(?<!\.\w\w)")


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
    if remembered is not None and remembered.own_target:
        return _open_texts([Path(data)] if isinstance(data, str) else items, options, remembered)
    dataset = _open_items(items, options, remembered, need_target)
    if remembered is None or not remembered.files:
        return dataset
    table = items[0] if items and isinstance(items[0], str | os.PathLike) else None
    return Adjusted(dataset, replace(dataset.columns, files=True), lambda example: beside(table, example))


def beside(table: str | os.PathLike[str] | None, example: Example) -> Example:
    """A file is looked for beside the table that lists it, and then in the working directory."""
    for folder in ([] if table is None else [Path(table).expanduser().parent]) + [Path()]:
        if os.path.isfile(path := folder / os.path.expanduser(example.source)):  # noqa: PTH111, PTH113 (these never raise)
            return replace(example, source=str(path.resolve()))
    return example


def _open_texts(items: Sequence[object], options: ReadOptions, remembered: Columns) -> Dataset:
    if options.columns.keys() - {"source"}:
        raise SeqlensError("This model learns from one column of text. Choose it with one --source, and no other.")
    if _are_texts(items):
        items = [(item,) if isinstance(item, str) else item for item in items]
    elif len(items) > 1:
        raise SeqlensError(f"This model reads one file of text, and got {len(items):,} paths. Join the files into one.")
    dataset = _open_items(items, options, remembered, need_target=False)
    columns = replace(dataset.columns, target=None, own_target=True)
    return Adjusted(dataset, columns, lambda example: Example(example.source, example.source, line=example.line))


def _are_texts(items: Sequence[object]) -> bool:
    """One or two strings are paths, unless they read as sentences. More are texts, unless all name files."""
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return True
    exist = (os.path.exists(str(item)) for item in items)  # noqa: PTH110
    if len(items) > 2:
        return not all(exist)
    return not any(exist) and all(isinstance(item, str) and _SENTENCE.fullmatch(item) for item in items)


def _open_items(
    items: Sequence[object], options: ReadOptions, remembered: Columns | None, need_target: bool
) -> Dataset:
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
    if "second_source" in options.columns or (remembered is not None and remembered.second_source is not None):
        raise SeqlensError(
            f"Two sources are needed, and {sources[0].name} and {sources[1].name} give one source and its target. "
            "Give one table with all three."
        )
    for source in sources:
        if not source.spooled().head():
            raise SeqlensError(f"{source.name} is empty. It should hold one example a line.")
    source_file, target_file = (TextFile(source, options.encoding) for source in sources)
    return ParallelDataset(source_file, target_file, options.header)
