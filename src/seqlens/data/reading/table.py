"""What every format comes down to: numbered rows of cells."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator

from seqlens.data.reading.tally import Tally

Row = tuple[int, list[str] | str]  # the line, and its cells or else the reason why it has none
Sample = list[tuple[int, list[str]]]

SAMPLE_ROWS = 500
SAMPLE_CHARACTERS = 1_000_000


class Table(ABC):
    name: str
    format_name: str
    names: list[str] | None = None  # where the format itself names the columns, as JSON objects do
    may_have_header = False
    separator: str | None = None  # where a separator inside the text would make a row too wide

    @abstractmethod
    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        """Every row, empty ones too. Only the columns in `used` need to be text."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines of the form "Topic: finding"."""

    @abstractmethod
    def notes(self) -> list[str]: ...


def sample_rows(rows: Iterator[Row], faults: Tally | None = None) -> Sample:
    """The first rows that hold anything, trimmed, from which the header and the columns are decided."""
    sample: Sample = []
    size = 0
    for line, cells in rows:
        if isinstance(cells, str):
            if faults is not None:
                faults.add(cells, line)
        elif any(cells := [cell.strip() for cell in cells]):
            sample.append((line, cells))
            size += sum(map(len, cells)) + len(cells)
            if len(sample) == SAMPLE_ROWS or size > SAMPLE_CHARACTERS:
                break
    return sample
