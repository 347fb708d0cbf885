"""The base class of datasets: examples that can be read again and again, and an account of the rows that gave none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers.options import Columns
from seqlens.data.readers.tally import Tally, counted

SKIPS_KEPT = 10_000
EMPTY_ROW = "empty row"
EMPTY_SOURCE = "empty source"
EMPTY_SECOND_SOURCE = "empty second source"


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
    """

    unit = "line"

    def __init__(self, name: str, columns: Columns) -> None:
        self.name = name
        self.columns = columns
        self.skipped: list[Skipped] = []
        self._skips = Tally(self.unit)

    def __iter__(self) -> Iterator[Example]:
        return (row for row in self.rows() if isinstance(row, Example))

    def rows(self) -> Iterator[Example | Skipped]:
        """Yield one item for each row below the header, in order, for output that must line up with the input."""
        # Each pass fills objects of its own, since two passes may be under way at once.
        skipped: list[Skipped] = []
        skips = Tally(self.unit)
        self.skipped = skipped
        self._skips = skips
        has_examples = False
        for row in self._rows():
            if isinstance(row, Example):
                has_examples = True
            else:
                skips.add(row.reason, row.line)
                if len(skipped) < SKIPS_KEPT:
                    skipped.append(row)
            yield row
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
            else:
                notes.append(f"{self.name}, {where}: skipped {counted(count, 'example')}: {reason}.")
        return notes

    @abstractmethod
    def _rows(self) -> Iterator[Example | Skipped]:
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
        self._inner = inner
        self._transform = transform
        super().__init__(inner.name, columns)

    @property
    def description(self) -> str:
        return self._inner.description

    def _rows(self) -> Iterator[Example | Skipped]:
        for row in self._inner._rows():
            if isinstance(row, Example):
                yield self._transform(row)
            else:
                yield row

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
        return "empty target"
    return "empty features"
