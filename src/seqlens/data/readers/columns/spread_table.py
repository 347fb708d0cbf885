"""Read a table whose targets are spread over the rest of their rows, with a phone or another token in each cell."""

from collections import Counter
from collections.abc import Collection, Iterator

from seqlens.data.readers.tables.csv_table import NUMBER
from seqlens.data.readers.tables.preview import share
from seqlens.data.readers.tables.table import Row, Sample, Table

_MIN_WIDTHS = 3
_MAX_SHARE_OF_ONE_WIDTH = 0.8
_MAX_TOKEN_LENGTH = 6
_MIN_USES_OF_A_TOKEN = 2


def is_spread(body: Sample) -> bool:
    """Return whether the rows differ in length, and all but their first cells are short tokens from one small stock.

    A row of several translations differs in length too, but its words seldom come again in other rows.
    """
    tails = [list(filter(None, cells[1:])) for _, cells in body]
    widths = Counter(map(len, tails))
    if len(widths) < _MIN_WIDTHS or max(widths.values()) > _MAX_SHARE_OF_ONE_WIDTH * len(tails):
        return False
    if any(cells[1 : len(tail) + 1] != tail for (_, cells), tail in zip(body, tails, strict=True)):
        return False  # Columns that may be empty leave gaps.
    tokens = [token for tail in tails for token in tail]
    if share(len(token) <= _MAX_TOKEN_LENGTH and " " not in token for token in tokens) < 0.95:
        return False
    first_tokens = [tail[0] for tail in tails if tail]
    later_tokens = {token for tail in tails for token in tail[1:]}
    are_alike = share(token in later_tokens for token in first_tokens) > 0.5
    are_scores = share("." in token and NUMBER.fullmatch(token) for token in first_tokens) > 0.5
    return are_alike and not are_scores and len(tokens) >= _MIN_USES_OF_A_TOKEN * len(set(tokens))


class SpreadTable(Table):
    """Another table, with all the cells after the first of each row joined into one by spaces."""

    joins_cells = True

    def __init__(self, inner: Table) -> None:
        self._inner = inner
        self.name = inner.name
        self.format_name = inner.format_name
        self.unit = inner.unit

    def rows(self, used: Collection[int] = ()) -> Iterator[Row]:
        for line, cells in self._inner.rows():
            if isinstance(cells, list) and cells:
                cells = [cells[0], " ".join(" ".join(cells[1:]).split())]
            yield line, cells

    def describe(self) -> list[str]:
        return [*self._inner.describe(), "Cells: all after the first are joined into column 2"]

    def notes(self) -> list[str]:
        return self._inner.notes()
