"""Decide whether a table starts with the names of its columns, perhaps under a title."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seqlens.data.readers.tables.csv_table import NUMBER
from seqlens.data.readers.tables.known_names import has_name_shape, is_known_name
from seqlens.data.readers.tables.table import Sample
from seqlens.data.readers.text.cleaning import clean_text

_SINGLE_COLUMN_NAMES = ("source", "text", "sentence")
_MISSING_VALUES = frozenset(["na", "n/a", "nan", "null", "none"])

_UNNAMED = re.compile(r"|Unnamed: [\d.]+")
_IDENTIFIER = re.compile(r"[^\W\d]\w*_\w+|[a-z]+[A-Z]\w*")  # snake_case or camelCase

_MAX_TITLE_ROWS = 20
_MIN_ROWS_TO_COMPARE = 3
_MIN_SHARE_OF_SENTENCES = 0.9


@dataclass(frozen=True)
class Header:
    """The row that names the columns. It is `guessed` if only its looks say so, and then the user gets a note."""

    line: int
    names: list[str]
    guessed: bool = False


def fold_name(name: str) -> str:
    """Return a column name without its letter case and its way of joining words, for comparing it with others."""
    return re.sub(r"[\s_-]+", "", clean_text(name).casefold())


def find_header(
    sample: Sample, header: bool | None, requested_names: Sequence[str], remembered_names: Sequence[str]
) -> Header | None:
    """Return the row that names the columns, or None if there is none.

    Args:
        sample: The first rows of the table.
        header: Whether there is a header, if the user has said.
        requested_names: The column names in the user's options.
        remembered_names: The column names of the model's training data.
    """
    if header is False:
        return None
    candidates = _candidate_rows(sample)

    for index in candidates:
        line, cells = sample[index]
        names = set(map(fold_name, cells))
        for expected in (requested_names, remembered_names, ["source", "target"]):
            if expected and names.issuperset(map(fold_name, expected)):
                return Header(line, cells)

    for index in reversed(candidates):  # Of two rows of names, the upper one only groups the columns.
        line, cells = sample[index]
        if _is_evident_header(cells, _rows_below(sample, index)):
            return Header(line, cells, guessed=header is None)

    if not candidates or not (header or requested_names):
        return None
    # The user says that there is a header, so it is the first full row.
    width = _usual_width(cells for _, cells in sample)
    for index in candidates:
        line, cells = sample[index]
        if _count_filled(cells) >= width:
            return Header(line, cells)
    return Header(*sample[0])


def doubtful_first_row(sample: Sample) -> int | None:
    """Return the line of a first row that is read as an example though something about it suggests names, or None."""
    for index in _candidate_rows(sample):
        line, cells = sample[index]
        if _count_filled(cells) < 2 or not _could_be_names(cells):
            continue
        below = _rows_below(sample, index)
        stands_out = any(_stands_out(name, values) for name, values in _columns(cells, below))
        if stands_out or any(map(is_known_name, cells)) or _is_alone_in_capitals(cells, below):
            return line
    return None


def _candidate_rows(sample: Sample) -> list[int]:
    """Return the indices of the rows that have only titles above them. A full row of data is never a title."""
    width = _usual_width(cells for _, cells in sample)
    candidates = []
    for index, (_, cells) in enumerate(sample[:_MAX_TITLE_ROWS]):
        candidates.append(index)
        if _count_filled(cells) < width:
            continue
        is_markdown = cells[0].startswith(("# ", "```"))
        may_be_title = is_markdown or (index == 0 and _first_row_is_set_apart(sample))
        if not may_be_title or _is_evident_header(cells, []):
            break
    return candidates


def _first_row_is_set_apart(sample: Sample) -> bool:
    """Return whether a blank line follows the first row, and none follows the second."""
    if len(sample) < 3:
        return False
    first, second, third = (line for line, _ in sample[:3])
    return second > first + 1 and third == second + 1


def _is_evident_header(cells: list[str], below: list[list[str]]) -> bool:
    """Return whether a row is plainly a header, by its own words or by how it differs from the rows below it."""
    if _is_over_pandas_index(cells, below):
        return True
    columns = _columns(cells, below)
    names = [name for name, _ in columns]
    if len(names) == 1:
        return _usual_width(below) <= 1 and fold_name(names[0]) in _SINGLE_COLUMN_NAMES
    if names == [str(number) for number in range(len(names))]:  # what pandas writes for unnamed columns
        has_numbers_below = any(NUMBER.fullmatch(value) for _, values in columns[:2] for value in values)
        return bool(below) and not has_numbers_below
    if any(_recurs_as_data(name, values) for name, values in columns):
        # The row is data, unless all of it recurs, as the header of joined files does.
        return cells in below and all(map(is_known_name, names))

    known_names = [fold_name(name) for name in names if is_known_name(name)]
    # "question, question", "word, words" and "correct, corrected" are examples, so only distinct stems count.
    stems = {re.sub("(s|ed)$", "", name) for name in known_names}
    if len(stems) >= max(2, len(names) / 3):
        return True

    if not _could_be_names(cells) or _MISSING_VALUES.intersection(map(fold_name, names)):
        return False
    if any(_are_numbers(values) for _, values in columns):
        return True
    stand_out = [_stands_out(name, values) for name, values in columns]
    if any(stand_out) and any(len(name) > 2 for name in known_names):
        return True
    return all(stand_out) and all(_IDENTIFIER.fullmatch(name) for name in names)


def _is_over_pandas_index(cells: list[str], below: list[list[str]]) -> bool:
    """Return whether a row of names starts with the unnamed column of row numbers that pandas writes."""
    names = [cell for cell in cells if not _UNNAMED.fullmatch(cell)]
    if not _UNNAMED.fullmatch(cells[0]) or len(names) < 2 or not _could_be_names(names):
        return False
    return len(below) >= _MIN_ROWS_TO_COMPARE and all(row[0].isdecimal() for row in below)


def _recurs_as_data(name: str, values: list[str]) -> bool:
    """Return whether a cell recurs in its column as data would. A known name must recur among a few labels."""
    if name not in values:
        return False
    are_labels = len(set(values)) < len(values) / 3
    return are_labels or not is_known_name(name)


def _stands_out(name: str, values: list[str]) -> bool:
    """Return whether a name is unlike the rest of its column, which holds numbers, sentences or recurring labels."""
    if len(values) < _MIN_ROWS_TO_COMPARE:
        return False
    if _IDENTIFIER.fullmatch(name) and not any(_IDENTIFIER.search(value) for value in values):
        return True
    sentence_count = sum(value.count(" ") >= 2 for value in values)
    is_word_over_sentences = " " not in name and sentence_count >= _MIN_SHARE_OF_SENTENCES * len(values)
    is_over_other_labels = name not in values and min(Counter(values).values()) >= _MIN_ROWS_TO_COMPARE
    return is_word_over_sentences or is_over_other_labels or _are_numbers(values)


def _is_alone_in_capitals(cells: list[str], below: list[list[str]]) -> bool:
    """Return whether a row is the only one in which every cell starts with a capital."""
    if len(below) < _MIN_ROWS_TO_COMPARE:
        return False
    return _is_capitalised(cells) and not any(map(_is_capitalised, below))


def _is_capitalised(cells: list[str]) -> bool:
    return all(cell[0].isupper() for cell in cells if cell)


def _could_be_names(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell]
    are_distinct = len(set(map(fold_name, names))) == len(names)
    return are_distinct and all(map(has_name_shape, names))


def _are_numbers(values: list[str]) -> bool:
    return len(values) >= _MIN_ROWS_TO_COMPARE and all(NUMBER.fullmatch(value) for value in values)


def _columns(cells: list[str], below: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Pair each filled cell of a row with the filled cells below it."""
    columns = []
    for index, cell in enumerate(cells):
        if cell:
            values = [row[index] for row in below if index < len(row) and row[index]]
            columns.append((cell, values))
    return columns


def _rows_below(sample: Sample, index: int) -> list[list[str]]:
    return [cells for _, cells in sample[index + 1 :]]


def _usual_width(rows: Iterable[list[str]]) -> int:
    """Return the commonest number of filled cells in a row. Of two that are as common, the greater wins."""
    counts = Counter(map(_count_filled, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _count_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))
