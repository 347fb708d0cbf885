"""Turning what a Python caller gives as inputs into examples, with the model's prefix before each source."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import Columns, Dataset, clean_text, describe_input, input_parts
from seqlens.data.task_spec import TaskSpec

Input = str | Path | tuple[str, str] | tuple[str, str, str]


def parse_inputs(inputs: Iterable[Input], columns: Columns) -> list[Example]:
    """Make an example of each input, for a model that was trained on `columns`. Its `line` counts the inputs from 1."""
    if isinstance(inputs, str):
        raise SeqlensError(f"Give a list of inputs, not one string: [{inputs[:40]!r}].")
    parts = input_parts(columns)
    examples = []
    for number, given in enumerate(inputs, 1):
        cells = _cells(given, len(parts))
        if cells is None:
            raise SeqlensError(f"Input {number} is {given!r}, not text.")
        texts = [clean_text(cell) for cell in cells]
        if any(texts) and len(texts) != len(parts):
            wanted = describe_input(parts) if len(parts) > 1 else "one string"
            raise SeqlensError(f"Input {number} is {given!r}, but this model takes {wanted}.")
        fields: dict[str, Any] = dict(zip(parts, texts, strict=False))
        examples.append(Example(**fields, line=number))
    return examples


def _cells(given: object, part_count: int) -> Sequence[str] | None:
    """Split one input into its parts, or return None if it is not text."""
    if isinstance(given, os.PathLike):
        given = os.fspath(given)
    if isinstance(given, np.ndarray):  # a row of an array of strings
        given = given.tolist()
    if not given:
        return [""]
    if isinstance(given, str):
        return given.rsplit("\t", part_count - 1)
    if isinstance(given, list | tuple) and all(isinstance(cell, str) for cell in given):
        return given
    return None


def check_prefix(prefix: str, task: TaskSpec) -> None:
    """Refuse a prefix for a model whose sources cannot have one."""
    if not prefix:
        return
    advice = f"Leave {option('prefix')} out."
    if task.reads_files:
        raise SeqlensError(f"This model reads files, which can have no text before them. {advice}")
    if task.is_text_only:
        raise SeqlensError(f"This model reads texts that are their own targets. {advice}")


def with_prefix(example: Example, prefix: str) -> Example:
    if not prefix:
        return example
    return replace(example, source=prefix + example.source)


def warn_of(dataset: Dataset) -> None:
    """Log what the reader noticed while the data was read, such as skipped rows."""
    for note in dataset.notes():
        log.warning("%s", note)
