"""Sections of a report as plain data. A model or an analysis makes them, and the report shows any that it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Finding:
    """A sentence for the opening of the report, and the measurement behind it."""

    headline: str
    detail: str


@dataclass(frozen=True)
class Table:
    """A table whose cells are text, never markup. The first `text_columns` are aligned left, and the rest right."""

    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    note: str = ""
    wide: bool = False  # takes the page's whole width, not half of it

    def lines(self) -> list[str]:
        """Return the columns' names and the rows as aligned lines of plain text."""
        rows = [self.columns, *self.rows]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            cells = []
            for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
                padding = " " * (width - cell_len(cell))
                cells.append(cell + padding if index < self.text_columns else padding + cell)
            lines.append("  ".join(cells).rstrip())
        return lines


@dataclass(frozen=True)
class Figure:
    """A figure that `draw` draws on axes in the report's style. It is shown, and saved as figures/`name`.svg."""

    name: str
    heading: str
    draw: Callable[["Axes"], object]
    note: str = ""
    wide: bool = False
    tall: bool = False


@dataclass(frozen=True)
class Partial:
    """A block that a Jinja template renders from `data`. The template and its `styles` are in report/assets/."""

    template: str
    data: Any
    styles: Sequence[str] = ()
    wide: bool = True


Block = Table | Figure | Partial


@dataclass(frozen=True)
class Section:
    """One section of a report, with what it adds to the findings at the top and to summary.json."""

    name: str  # one word: the link in the page's menu, and in lower case the anchor
    heading: str
    lead: str = ""  # a few sentences under the heading
    blocks: Sequence[Block] = ()
    findings: Sequence[Finding] = ()
    summary: Mapping[str, Any] = field(default_factory=dict)  # keys to add to summary.json
    comes_first: bool = False  # whether the section comes before the heads and the examples
