"""Reading the entries of a lexicon or a glossary, with the readers of training data."""

import json
import re
from collections.abc import Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import Columns, Data, input_parts, open_data, parse_inputs
from seqlens.data.readers.own_tables import is_review, reviewed_pairs

_READING_OPTION = re.compile(r"`ReadOptions\(| --[a-z]")


def read_entries(data: Data, columns: Columns, name: str) -> list[Example]:
    """Read a file, a dict, pairs or a table, and log the reader's notes. `name` is the option that gave it."""
    if isinstance(data, Mapping | list | tuple) and not data:
        return []
    if isinstance(data, str) and data == "-":
        raise SeqlensError(f"{option(name)} cannot read standard input. Give a file.")
    try:
        if is_review(data):
            return _reviewed(Path(str(data)).expanduser(), columns)
        data = _json_object(data) or data
        if isinstance(data, Mapping) and not _is_table(data, columns):
            data = list(_entries_of(data, columns))
        dataset = open_data(data, remembered=columns)
        entries = list(dataset)
    except SeqlensError as error:
        raise SeqlensError(f"Cannot read {option(name)}. {_with_own_advice(str(error), columns)}") from error
    for note in dataset.notes():
        log.warning("%s", _with_own_advice(note, columns))
    return entries


def _reviewed(path: Path, columns: Columns) -> list[Example]:
    """Return a person's answers in a review. Its candidates are only the model's guesses."""
    entries = reviewed_pairs(path, input_parts(columns))
    if not entries:
        log.warning(f'{path} gives no answers yet. Write them into its column "target".')
    return entries


def _with_own_advice(message: str, columns: Columns) -> str:
    """Replace a reader's advice to pass an option for reading, since those are not for this file."""
    fault, *advice = re.split(r"(?<=\.) (?=[A-Z])", message)
    if not any(_READING_OPTION.search(sentence) for sentence in advice):
        return message
    header = "<TAB>".join([*input_parts(columns), "target"])
    return f'{fault} Give an entry a line, with a tab before its answer, under the header "{header}".'


def _json_object(data: Data) -> dict[str, Any] | None:
    """Return the content of a file that is one JSON object of texts. The readers would take that for a single row."""
    if not isinstance(data, str | Path) or Path(data).suffix.lower() != ".json":
        return None
    try:
        content = json.loads(Path(data).expanduser().read_bytes())
    except (OSError, ValueError):  # the readers say what is wrong
        return None
    if not isinstance(content, dict) or content.keys() == {"source", "target"}:
        return None
    answers = [each for value in content.values() for each in (value if isinstance(value, list) else [value])]
    return content if all(isinstance(answer, str) for answer in answers) else None


def _is_table(data: Mapping[Any, Any], columns: Columns) -> bool:
    """Return whether a dict is one of columns, and not one from each input to an answer or a list of them."""
    if any(isinstance(value, str) for value in data.values()):
        return False
    if {"source", "target"} <= data.keys() or {columns.names.get("source"), columns.names.get("target")} <= data.keys():
        return True
    sizes = {len(value) if isinstance(value, Sized) else None for value in data.values()}
    if len(data) == len(input_parts(columns)) + 1 and len(sizes) == 1 and None not in sizes:
        raise SeqlensError(
            'Its keys could be entries or the names of columns. Give pairs, or name the columns "source" and "target".'
        )
    return False


def _entries_of(data: Mapping[Any, Any], columns: Columns) -> Iterator[dict[str, Any]]:
    """Yield a record for each answer. A key is an input as `predict` takes it."""
    for example, answers in zip(parse_inputs(list(data), columns), data.values(), strict=True):
        for answer in answers if isinstance(answers, list | tuple) else [answers]:
            yield example.as_json() | {"target": answer}
