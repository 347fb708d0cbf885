"""Open whatever the user gave as data: one table, two parallel files, or pairs in Python."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import reading_option
from seqlens.data.readers.dataset import Dataset, MappedDataset
from seqlens.data.readers.in_memory import MemoryDataset
from seqlens.data.readers.lines import TextFile
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.parallel import ParallelDataset
from seqlens.data.readers.sniff import open_table, refuse_as_parallel
from seqlens.data.readers.streams import ByteSource
from seqlens.data.readers.table_dataset import TableDataset

Item: TypeAlias = tuple[str, str] | tuple[str, str, str] | tuple[tuple[str, str], str] | Example
Data: TypeAlias = str | Path | Sequence[str | Path] | Sequence[Item]

DETECT_EVERYTHING = ReadOptions()
_SENTENCE = re.compile(r"[^/\\]* [^/\\]*(?<!\.\w\w\w)(?<!\.\w\w)")  # has a space, and no slash or file extension


def open_data(
    data: Data, options: ReadOptions = DETECT_EVERYTHING, *, remembered: Columns | None = None, need_target: bool = True
) -> Dataset:
    """Open data as every command does, working out its format, encoding, header and columns.

    Args:
        data: One of three things. The path of a table, where "-" is standard input. Two paths, of the sources and
            their targets, parallel by line. Or an iterable of items, each of which is `(source, target)`,
            `(source, target, features)`, `((first source, second source), target)` or an `Example`.
        options: What you know about the file. The rest is worked out from its content.
        remembered: The columns of a model's training data (`model.columns`). They are looked for again where
            `options` names none.
        need_target: Whether every example must have a target. If not, a table may have a single column.

    Returns:
        A dataset that yields an `Example` for each usable row, and reads the data afresh on each pass. Its
        `description` says how the data was understood. After a pass, `notes()` lists the guesses and skipped rows.

    Raises:
        SeqlensError: If the data cannot be read. A fault further down a file is raised during the pass.
    """
    is_data_frame = hasattr(data, "columns")
    if isinstance(data, Mapping) or is_data_frame or not isinstance(data, os.PathLike | Iterable):
        raise SeqlensError(
            f"Data cannot be a {type(data).__name__}. Give a path, two paths, or a list of (source, target) pairs, "
            "such as list(zip(sources, targets))."
        )
    items: Sequence[object]
    if isinstance(data, str | os.PathLike):
        items = [data]
    elif isinstance(data, Sequence):
        items = data
    else:
        items = list(data)  # A generator would be spent after one pass.

    if remembered is not None and remembered.own_target:
        if isinstance(data, str):
            items = [Path(data)]  # A bare string is a path, even if it reads as a sentence.
        return _open_texts(items, options, remembered)

    dataset = _open_items(items, options, remembered, need_target)
    if remembered is None or not remembered.files:
        return dataset
    table = None
    if items and isinstance(items[0], str | os.PathLike):
        table = items[0]
    return MappedDataset(dataset, replace(dataset.columns, files=True), partial(resolve_source_path, table))


def resolve_source_path(table: str | os.PathLike[str] | None, example: Example) -> Example:
    """Return the example with the absolute path of the file that its source names.

    The file is looked for beside the `table` that lists it, and then in the working directory. If it is in neither
    place, the example comes back unchanged.
    """
    folders = [Path()]
    if table is not None:
        folders.insert(0, Path(table).expanduser().parent)
    for folder in folders:
        # Unlike the methods of Path, these functions never raise.
        path = folder / os.path.expanduser(example.source)  # noqa: PTH111
        if os.path.isfile(path):  # noqa: PTH113
            return replace(example, source=str(path.resolve()))
    return example


def _open_texts(items: Sequence[object], options: ReadOptions, remembered: Columns) -> Dataset:
    """Open one column of text, in which each source is its own target."""
    if options.columns.keys() - {"source"}:
        raise SeqlensError(
            f"This model learns from one column of text. Choose it with one {reading_option('source')}, and no other."
        )
    if _are_texts(items):
        items = [(item,) if isinstance(item, str) else item for item in items]
    elif len(items) > 1:
        raise SeqlensError(f"This model reads one file of text, and got {len(items):,} paths. Join the files into one.")
    dataset = _open_items(items, options, remembered, need_target=False)
    columns = replace(dataset.columns, target=None, own_target=True)
    return MappedDataset(dataset, columns, lambda example: Example(example.source, example.source, line=example.line))


def _are_texts(items: Sequence[object]) -> bool:
    """Return whether the items are the texts themselves, and not the paths of files.

    One or two strings are paths, unless they read as sentences. More are texts, unless they all name files.
    """
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return True
    exist = (os.path.exists(str(item)) for item in items)  # noqa: PTH110
    if len(items) > 2:
        return not all(exist)
    if any(exist):
        return False
    return all(isinstance(item, str) and _SENTENCE.fullmatch(item) for item in items)


def _open_items(
    items: Sequence[object], options: ReadOptions, remembered: Columns | None, need_target: bool
) -> Dataset:
    """Open the items as paths if the first few all are, and otherwise as examples."""
    first_items = items[:3]
    paths = [item for item in first_items if isinstance(item, str | os.PathLike)]
    if not paths or len(paths) < len(first_items):
        return MemoryDataset(items, options, remembered, need_target)
    if len(paths) > 2:
        raise SeqlensError(
            f"Got {len(items):,} paths. Give one table, or two files: the sources and their targets. "
            "A path with spaces needs quotes; in Python, examples are (source, target) pairs."
        )
    if len(paths) == 2:
        return _open_parallel(ByteSource(paths[0]), ByteSource(paths[1]), options, remembered)
    table = open_table(ByteSource(paths[0]).spooled(), options, need_target, remembered)
    return TableDataset(table, options, remembered, need_target)


def _open_parallel(
    sources: ByteSource, targets: ByteSource, options: ReadOptions, remembered: Columns | None
) -> Dataset:
    remembered = remembered or Columns()
    if sources.path is None and targets.path is None:
        raise SeqlensError("Standard input can be only one of the two files. Give a path for the other.")
    if options.features is not None or remembered.features is not None:
        raise SeqlensError(
            f"Features are needed, and {sources.name} and {targets.name} give only sources and targets. "
            "Give one table with a column of features."
        )
    if "second_source" in options.columns or remembered.second_source is not None:
        raise SeqlensError(
            f"Two sources are needed, and {sources.name} and {targets.name} give one source and its target. "
            "Give one table with all three."
        )
    for file in (sources, targets):
        if not file.spooled().head():
            raise SeqlensError(f"{file.name} is empty. It should hold one example a line.")
    refuse_as_parallel(sources, targets, options)
    return ParallelDataset(TextFile(sources, options.encoding), TextFile(targets, options.encoding), options.header)
