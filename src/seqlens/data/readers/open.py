"""Open whatever the user gave as data: one table, two parallel files, or a table or pairs in Python."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import by_interface, reading_option
from seqlens.data.readers.dataset import Dataset, MappedDataset
from seqlens.data.readers.options import Columns, ReadOptions, read_options
from seqlens.data.readers.parallel import ParallelDataset
from seqlens.data.readers.python.in_memory import MemoryDataset
from seqlens.data.readers.python.shapes import first_given, read_shape
from seqlens.data.readers.python.table import PythonTable
from seqlens.data.readers.sniff.main import open_table, refuse_as_parallel
from seqlens.data.readers.table_dataset import TableDataset
from seqlens.data.readers.text.lines import TextFile
from seqlens.data.readers.text.streams import ByteSource

# The iterable stands for lists, dicts and the tables of libraries that need not be installed.
Data: TypeAlias = str | Path | Iterable[Any]

DETECT_EVERYTHING = ReadOptions()
_SENTENCE = re.compile(r"[^/\\]* [^/\\]*(?<!\.\w\w\w)(?<!\.\w\w)")  # has a space, and no slash or file extension
_FILE_NAME = re.compile(r"\S+\.(?:[ct]sv|txt|jsonl?|gz)")


def open_data(
    data: Data, options: ReadOptions = DETECT_EVERYTHING, *, remembered: Columns | None = None, need_target: bool = True
) -> Dataset:
    """Open data as every command does, working out its format, encoding, header and columns.

    Args:
        data: The path of a table, where "-" is standard input. Two paths, of the sources and their targets, parallel
            by line. A table in Python: a DataFrame, a Hugging Face Dataset, an Arrow table, an array, a dict of
            columns or a list of dicts. A dict from each source to its target. Or an iterable of items, each of which
            is `(source, target)`, `(source, target, features)`, `((first source, second source), target)` or an
            `Example`.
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
    options = read_options(options)
    is_text_only = remembered is not None and remembered.own_target
    content: PythonTable | Sequence[object]
    if isinstance(data, str | os.PathLike):
        content = [data]
    else:
        content = read_shape(data, options, remembered, need_target and not is_text_only)
        if not isinstance(content, PythonTable) and (is_text_only or not need_target):
            content = _with_texts_as_items(content, isinstance(data, list | tuple), remembered or Columns())

    if remembered is not None and is_text_only:
        return _open_texts(content, options, remembered)
    dataset = _open_content(content, options, remembered, need_target)
    if remembered is None or not remembered.files:
        return dataset
    table = None
    if not isinstance(content, PythonTable) and content and isinstance(content[0], str | os.PathLike):
        table = content[0]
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


def _open_texts(content: PythonTable | Sequence[object], options: ReadOptions, remembered: Columns) -> Dataset:
    """Open one column of text, in which each source is its own target."""
    if options.columns.keys() - {"source"}:
        raise SeqlensError(
            f"This model learns from one column of text. Choose it with one {reading_option('source')}, and no other."
        )
    if not isinstance(content, PythonTable) and len(content) > 1 and isinstance(content[0], str | os.PathLike):
        raise SeqlensError(f"This model reads one file of text, and got {len(content):,} paths. Join them into one.")
    dataset = _open_content(content, options, remembered, need_target=False)
    columns = replace(dataset.columns, target=None, own_target=True)
    return MappedDataset(dataset, columns, lambda example: Example(example.source, example.source, line=example.line))


def _with_texts_as_items(items: Sequence[object], is_list: bool, columns: Columns) -> Sequence[object]:
    """Turn each text into an item without a target, unless the items are the paths of the data's files."""
    if _are_paths(items, is_list, columns):
        return items
    return [item if isinstance(item, tuple | list | dict | Example) else (item,) for item in items]


def _are_paths(items: Sequence[object], is_list: bool, columns: Columns) -> bool:
    """Return whether items that could be texts are the paths of the data's files.

    One or two strings in a list are paths, unless they read as sentences for a model of text alone. Other strings are
    texts, unless they all name files. For a model of pictures, more than two paths are its sources.
    """
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return False
    exist = (os.path.exists(str(item)) for item in items)  # noqa: PTH110
    if len(items) > 2:
        return not columns.files and (all(exist) or all(_FILE_NAME.fullmatch(str(item)) for item in items))
    if any(exist) or any(isinstance(item, os.PathLike) for item in items):
        return True
    return is_list and not (columns.own_target and all(_SENTENCE.fullmatch(str(item)) for item in items))


def _open_content(
    items: PythonTable | Sequence[object], options: ReadOptions, remembered: Columns | None, need_target: bool
) -> Dataset:
    """Open a table in Python, or else the items as paths if the first few all are, and otherwise as examples."""
    if isinstance(items, PythonTable):
        if need_target and len(items.names or first_given(cells for _, cells in items.rows()) or []) == 1:
            raise SeqlensError(f"{items.name} has one column, but training and scoring need a source and a target.")
        return TableDataset(items, options, remembered, need_target)
    first_items = items[:3]
    paths = [item for item in first_items if isinstance(item, str | os.PathLike)]
    if not paths or len(paths) < len(first_items):
        return MemoryDataset(items, options, remembered, need_target)
    if len(paths) > 2:
        advice = by_interface(
            "A path with spaces needs quotes.",
            "If these are sources, give their targets too: `(sources, targets)`, or a table with both.",
        )
        raise SeqlensError(
            f"Got {len(items):,} paths. Give one table, or two files: the sources and their targets. " + advice
        )
    if len(paths) == 2:
        return _open_parallel(ByteSource(paths[0]), ByteSource(paths[1]), options, remembered, need_target)
    table = open_table(ByteSource(paths[0]).spooled(), options, need_target, remembered)
    return TableDataset(table, options, remembered, need_target)


def _open_parallel(
    sources: ByteSource, targets: ByteSource, options: ReadOptions, remembered: Columns | None, need_target: bool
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
    files = TextFile(sources, options.encoding), TextFile(targets, options.encoding)
    return ParallelDataset(*files, options.header, options.keeps_empty(remembered), need_target)
