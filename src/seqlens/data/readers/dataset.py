"""Examples that can be gone through again and again, and an account of the rows that gave none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers.options import Columns
from seqlens.data.readers.tally import Tally, counted

SKIPS_KEPT = 10_000
EMPTY_ROW = "empty row"
EMPTY_SECOND = "empty second source"


@dataclass(frozen=True, slots=True)
class Skipped:
    """A row that gives no example."""

    line: int
    reason: str


class Dataset(ABC):
    """Each pass reads the data afresh. `skipped`, `skipped_count` and `notes` describe the latest pass."""

    unit = "line"

    def __init__(self, name: str, columns: Columns) -> None:
        self.name = name
        self.columns = columns
        self.skipped: list[Skipped] = []  # the first SKIPS_KEPT; `rows` gives every one
        self._skips = Tally(self.unit)

    def __iter__(self) -> Iterator[Example]:
        return (row for row in self.rows() if isinstance(row, Example))

    def rows(self) -> Iterator[Example | Skipped]:
        """One item for each row below the header, in order, for output that must line up with the input."""
        skipped: list[Skipped] = []
        self.skipped = skipped
        self._skips = skips = Tally(self.unit)
        found = False
        for row in self._rows():
            if isinstance(row, Example):
                found = True
            else:
                skips.add(row.reason, row.line)
                if len(skipped) < SKIPS_KEPT:
                    skipped.append(row)
            yield row
        if not found:
            raise self._no_examples(skips)

    @property
    def skipped_count(self) -> int:
        return self._skips.counts.total()

    @property
    @abstractmethod
    def description(self) -> str:
        """How the data was understood, as lines of the form "Topic: finding"."""

    def notes(self) -> list[str]:
        """Sentences for the user, complete after one full pass."""
        skips = [
            f"{self.name}, {where}: skipped {counted(count, 'empty row')}."
            if reason == EMPTY_ROW
            else f"{self.name}, {where}: skipped {counted(count, 'example')}: {reason}."
            for reason, count, where in self._skips
        ]
        return [*self._remarks(), *skips]

    @abstractmethod
    def _rows(self) -> Iterator[Example | Skipped]: ...

    @abstractmethod
    def _remarks(self) -> list[str]: ...

    def _no_examples(self, skips: Tally) -> SeqlensError:
        reasons = "; ".join(f"{where}: {reason}" for reason, _, where in skips if reason != EMPTY_ROW)
        if not reasons:
            return SeqlensError(f"{self.name} holds no examples. Each row needs a source and its target.")
        return SeqlensError(f"{self.name} gives no usable example ({reasons}). Mend these rows, or choose other data.")


class Adjusted(Dataset):
    """Another dataset, with a change made to each example."""

    def __init__(self, inner: Dataset, columns: Columns, adjust: Callable[[Example], Example]) -> None:
        self.unit, self._inner, self._adjust = inner.unit, inner, adjust
        super().__init__(inner.name, columns)

    @property
    def description(self) -> str:
        return self._inner.description

    def _rows(self) -> Iterator[Example | Skipped]:
        return (self._adjust(row) if isinstance(row, Example) else row for row in self._inner._rows())

    def _remarks(self) -> list[str]:
        return self._inner._remarks()

    def _no_examples(self, skips: Tally) -> SeqlensError:
        return self._inner._no_examples(skips)


def why_skipped(source: str, target: str | None, features: str | None) -> str:
    """The reason for a row with an empty part. None is a part that is not needed."""
    if not source:
        return "empty source" if target or features else EMPTY_ROW
    return "empty target" if target == "" else "empty features"
