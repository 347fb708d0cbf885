"""Add references, from files or from Python, to the rows of a dataset."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import option
from seqlens.core.wording import counted
from seqlens.data.readers.dataset import EMPTY_ROW, EMPTY_TARGET, Dataset, References, Skipped
from seqlens.data.readers.options import ReadOptions
from seqlens.data.readers.python.shapes import column_texts, frame_of, is_column, items_of
from seqlens.data.readers.text.cleaning import clean_text
from seqlens.data.readers.text.lines import TOO_LONG, TextFile
from seqlens.data.readers.text.streams import ByteSource

MoreReferences: TypeAlias = str | os.PathLike[str] | Iterable[Any]
_MAX_FILES = 16  # More strings than this are references, even if their number is wrong.


@dataclass(frozen=True)
class _ReferenceSet:
    """One reference for each row of the data. `unit` is what a message calls one of them."""

    name: str
    unit: str
    texts: list[str]
    notes: list[str] = field(default_factory=list)


class ReferencedDataset(Dataset):
    """Another dataset, in which each row also has the references at the same place in some files or sequences.

    Args:
        inner: The data, opened without the need for a target. Its skipped rows count in the alignment too.
        references: A path or a sequence of texts, a list of those, or a table with a column for each.
        options: The options that the data was read with.
        keep_empty: Whether a row whose references are all empty has that as its answer. If not, it is skipped.
    """

    def __init__(self, inner: Dataset, references: MoreReferences, options: ReadOptions, keep_empty: bool) -> None:
        self.unit = inner.unit
        self.is_guess = inner.is_guess
        super().__init__(inner.name, inner.columns)
        self._inner = inner
        self._keep_empty = keep_empty
        self._inner_rows = list(inner._rows())
        # The references of a row are known by their shared line, and a JSON array may have all its rows on one.
        lines = [(row[0] if isinstance(row, list) else row).line for row in self._inner_rows]
        self._lines: Sequence[int] = lines
        if len(set(lines)) < len(lines):
            self._lines = range(1, len(lines) + 1)
        self._sets = _read_sets(references, options, len(self._inner_rows))
        for references_set in self._sets:
            self._check_length(references_set)

    @property
    def description(self) -> str:
        return "\n".join([self._inner.description, *(f"References: {each.name}" for each in self._sets)])

    def _rows(self) -> Iterator[Example | References | Skipped]:
        for index, row in enumerate(self._inner_rows):
            if isinstance(row, Skipped):
                yield row
                continue
            examples = [row] if isinstance(row, Example) else row
            targets = [example.target for example in examples] + [each.texts[index] for each in self._sets]
            kept = [text for text in targets if text]
            if not kept and self._keep_empty:
                kept = [""]
            line = self._lines[index]
            yield [replace(examples[0], target=text, line=line) for text in kept] or Skipped(line, EMPTY_TARGET)

    def _remarks(self) -> list[str]:
        return [*self._inner._remarks(), *(note for each in self._sets for note in each.notes)]

    def _check_length(self, references: _ReferenceSet) -> None:
        """Refuse references that do not line up with the rows. Blank lines at the end of a file shift nothing."""
        rows = self._inner_rows
        texts = references.texts
        extra_rows = rows[len(texts) :]
        has_extra_rows = any(not isinstance(row, Skipped) or row.reason != EMPTY_ROW for row in extra_rows)
        if has_extra_rows or any(texts[len(rows) :]):
            raise SeqlensError(
                f"{references.name} has {counted(len(texts), references.unit)} but {self.name} has "
                f"{counted(len(rows), 'row')}. Each {option('reference')} needs one for every row below any header, "
                f"in the same order, even for a row that is empty or skipped."
            )


def split_paths(data: Any) -> tuple[Any, list[Any] | None]:
    """Return the data, and any files of references that follow its two parallel files in one list."""
    if not isinstance(data, list | tuple) or len(data) <= 2:
        return data, None
    if not all(isinstance(item, str | os.PathLike) and os.path.exists(item) for item in data[1:]):  # noqa: PTH110
        return data, None
    return data[:2], list(data[2:])


def _read_sets(references: Any, options: ReadOptions, row_count: int) -> list[_ReferenceSet]:
    if isinstance(references, str | os.PathLike):
        return [_read_file(references, options, row_count)]
    frame = frame_of(references)
    if frame is None:
        items = items_of(references)
    elif frame.labels is None and len(list(frame.rows())) != row_count:  # an array with a row for each set
        items = list(frame.rows())
    else:
        items = list(zip(*frame.rows(), strict=True))
    if _are_texts(items, row_count):
        items = [items]

    sets = []
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            sets.append(_read_file(item, options, row_count))
        else:
            name = f"Sequence {number} of the references"
            sets.append(_ReferenceSet(name, "value", list(map(clean_text, column_texts(items_of(item), name)))))
    return sets


def _are_texts(items: Sequence[Any], row_count: int) -> bool:
    """Return whether the items are the references themselves, and not the files or sequences that hold them."""
    if any(isinstance(item, os.PathLike | Iterator) or is_column(item) for item in items):
        return False
    if any(isinstance(item, str) and os.path.exists(item) for item in items[:1]):  # noqa: PTH110 (it never raises)
        return False
    return len(items) == row_count or len(items) > _MAX_FILES


def _read_file(path: str | os.PathLike[str], options: ReadOptions, row_count: int) -> _ReferenceSet:
    source = ByteSource(path).spooled()
    if not source.head():
        raise SeqlensError(f"{source.name} is empty. It should hold one reference a line.")
    file = TextFile(source, options.encoding)
    texts = []
    for number, line in enumerate(file, 1):
        if line is None:
            raise SeqlensError(f"{file.name}, line {number}: {TOO_LONG}. It should hold one reference a line.")
        texts.append(clean_text(line))
    if options.header and len(texts) > row_count and any(texts[row_count:]):
        del texts[0]
    return _ReferenceSet(file.name, "line", texts, file.remarks.sentences(file.name))
