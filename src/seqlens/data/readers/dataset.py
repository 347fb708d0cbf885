"""The base class of datasets: examples that can be read again and again, and an account of the rows that gave none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.option_names import reading_option
from seqlens.core.wording import counted
from seqlens.data.readers.options import Columns
from seqlens.data.readers.text.tally import Tally

SKIPS_KEPT = 10_000
EMPTY_ROW = "empty row"
EMPTY_SOURCE = "empty source"
EMPTY_SECOND_SOURCE = "empty second source"
EMPTY_TARGET = "empty target"

References = list[Example]  # the examples of one row, which differ only in their targets


@dataclass(frozen=True, slots=True)
class Skipped:
    """A row that gives no example, with its line number and the reason."""

    line: int
    reason: str


class Dataset(ABC):
    """An iterable of examples. Each pass reads the data afresh, so a file is never held in memory.

    `skipped`, `skipped_count` and `notes` describe the latest pass. A subclass provides `description`, `_rows` and
    `_remarks`.

    Attributes:
        name: What messages call the data, such as its path.
        columns: The columns that are read.
        skipped: The first `SKIPS_KEPT` rows that gave no example. `rows` gives every one.
        unit: What the number of a row counts: "line" in a file, and "item" in a Python sequence.
        is_guess: Whether the columns were chosen among others by their looks, so that the user should check them.
        has_other_columns: Whether the data has columns that are not read.
    """

    unit = "line"
    is_guess = False
    has_other_columns = False

    def __init__(self, name: str, columns: Columns) -> None:
        self.name = name
        self.columns = columns
        self.skipped: list[Skipped] = []
        self._skips = Tally(self.unit)
        self._left_out_references = False

    def __iter__(self) -> Iterator[Example]:
        """Yield every example. A row with several references gives one for each, with the same input and line."""
        return cast(Iterator[Example], self._read(one_a_row=False))

    def rows(self) -> Iterator[Example | Skipped]:
        """Yield one item for each row below the header, in order, for output that must line up with the input.

        A row with several references gives the example of its first.
        """
        return self._read(one_a_row=True)

    def _read(self, one_a_row: bool) -> Iterator[Example | Skipped]:
        # Each pass fills objects of its own, since two passes may be under way at once.
        skipped: list[Skipped] = []
        skips = Tally(self.unit)
        self.skipped = skipped
        self._skips = skips
        self._left_out_references = False
        has_examples = False
        for row in self._rows():
            if isinstance(row, Example):
                has_examples = True
                yield row
            elif isinstance(row, Skipped):
                skips.add(row.reason, row.line)
                if len(skipped) < SKIPS_KEPT:
                    skipped.append(row)
                if one_a_row:
                    yield row
            elif one_a_row:
                has_examples = True
                self._left_out_references |= len(row) > 1
                yield row[0]
            else:
                has_examples = True
                yield from row
        if not has_examples:
            raise self._no_examples_error(skips)

    @property
    def skipped_count(self) -> int:
        return self._skips.counts.total()

    @property
    @abstractmethod
    def description(self) -> str:
        """How the data was understood, as lines of the form "Topic: finding"."""

    def notes(self) -> list[str]:
        """Return a sentence for each guess and each reason for skipping rows. A full pass completes the list."""
        notes = list(self._remarks())
        for reason, count, where in self._skips:
            if reason == EMPTY_ROW:
                notes.append(f"{self.name}, {where}: skipped {counted(count, 'empty row')}.")
                continue
            note = f"{self.name}, {where}: skipped {counted(count, 'example')}: {reason}."
            if reason == EMPTY_TARGET:
                note += f" If that is the right answer, pass {reading_option('keep_empty', True)}."
            notes.append(note)
        if self._left_out_references:
            notes.append(f"{self.name}: each row gives one result, so only the first of its references is used.")
        return notes

    @abstractmethod
    def _rows(self) -> Iterator[Example | References | Skipped]:
        """Read the data from its start, and yield an item for each row."""

    @abstractmethod
    def _remarks(self) -> list[str]:
        """Return the notes that are not about skipped rows."""

    def _no_examples_error(self, skips: Tally) -> SeqlensError:
        reasons = "; ".join(f"{where}: {reason}" for reason, _, where in skips if reason != EMPTY_ROW)
        if not reasons:
            return SeqlensError(f"{self.name} holds no examples. Each row needs a source and its target.")
        return SeqlensError(f"{self.name} gives no usable example ({reasons}). Mend these rows, or choose other data.")


class MappedDataset(Dataset):
    """Another dataset, with a function applied to each of its examples."""

    def __init__(self, inner: Dataset, columns: Columns, transform: Callable[[Example], Example]) -> None:
        self.unit = inner.unit
        self.is_guess = inner.is_guess
        self.has_other_columns = inner.has_other_columns
        self._inner = inner
        self._transform = transform
        super().__init__(inner.name, columns)

    @property
    def description(self) -> str:
        return self._inner.description

    def _rows(self) -> Iterator[Example | References | Skipped]:
        for row in self._inner._rows():
            if isinstance(row, Example):
                yield self._transform(row)
            elif isinstance(row, Skipped):
                yield row
            else:
                yield [self._transform(example) for example in row]

    def _remarks(self) -> list[str]:
        return self._inner._remarks()

    def _no_examples_error(self, skips: Tally) -> SeqlensError:
        return self._inner._no_examples_error(skips)


def why_skipped(source: str, target: str | None, features: str | None) -> str:
    """Return the reason for skipping a row that has an empty part. None stands for a part that is not needed."""
    if not (source or target or features):
        return EMPTY_ROW
    if not source:
        return EMPTY_SOURCE
    if target == "":
        return EMPTY_TARGET
    return "empty features"
