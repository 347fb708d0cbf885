"""Find the column that tells apart the several targets of one source, as a tense or a dialect does."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from seqlens.data.readers.columns.profile import column_cells
from seqlens.data.readers.tables.table import Sample

_MIN_SHARE_TOLD_APART = 0.9


@dataclass(frozen=True)
class Ambiguity:
    """One source that has several targets: its text, and the lines of two rows with different ones."""

    source: str
    lines: tuple[int, int]


class Ambiguities:
    """The inputs in a sample of a table that have several targets.

    Args:
        sample: The rows below the header.
        inputs: The indices of the columns that the model reads, the source first.
        target: The index of the target's column.
    """

    def __init__(self, sample: Sample, inputs: Sequence[int], target: int) -> None:
        self._lines = [line for line, _ in sample]
        self._rows = [cells for _, cells in sample]
        self._sources = column_cells(self._rows, inputs[0])
        self._targets = column_cells(self._rows, target)
        groups = defaultdict(list)
        keys = zip(*(column_cells(self._rows, index) for index in inputs), strict=True)
        for row, key in enumerate(keys):
            if self._sources[row] and self._targets[row]:
                groups[key].append(row)
        self._groups = [rows for rows in groups.values() if len({self._targets[row] for row in rows}) > 1]

    def told_apart_by(self, index: int) -> Ambiguity | None:
        """Return an example if a column would leave nearly every such input with one target, and otherwise None."""
        if not self._groups:
            return None
        cells = column_cells(self._rows, index)
        if self._restates_target(cells):
            return None
        settled = [rows for rows in self._groups if self._is_settled(rows, cells)]
        if len(settled) < _MIN_SHARE_TOLD_APART * len(self._groups):
            return None
        first, *others = settled[0]
        second = next(row for row in others if self._targets[row] != self._targets[first])
        return Ambiguity(self._sources[first], (self._lines[first], self._lines[second]))

    def _restates_target(self, cells: list[str]) -> bool:
        """Return whether a column is another name for a target that recurs, as "positive" is for the label 1."""
        pairs = set(zip(cells, self._targets, strict=True))
        return len(pairs) == len(set(cells)) == len(set(self._targets)) <= len(cells) / 3

    def _is_settled(self, rows: list[int], cells: list[str]) -> bool:
        """Return whether nearly every value in these rows has one target. A paradigm may have a few variants."""
        values = {cells[row] for row in rows}
        pairs = {(cells[row], self._targets[row]) for row in rows}
        return len(values) > 1 and len(values) >= _MIN_SHARE_TOLD_APART * len(pairs)
