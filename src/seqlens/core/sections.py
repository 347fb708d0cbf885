"""What a model or an analysis adds to a report, as plain data. The report shows it without knowing who wrote it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Finding:
    """A sentence for the opening of the report, and the measurement behind it."""

    headline: str
    detail: str


@dataclass(frozen=True)
class Table:
    """Cells are text, never markup. The first `text_columns` are set to the left, and the rest as numbers."""

    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    note: str = ""
    wide: bool = False  # takes the page's whole width, not half of it


@dataclass(frozen=True)
class Figure:
    """`draw` is given axes in the report's style. The result is shown, and saved as figures/`name`.svg."""

    name: str
    heading: str
    draw: Callable[["Axes"], object]
    note: str = ""
    wide: bool = False
    tall: bool = False


@dataclass(frozen=True)
class Partial:
    """A Jinja template in report/assets/, which sees `data`, with the style sheets there that it needs."""

    template: str
    data: Any
    styles: Sequence[str] = ()
    wide: bool = True


Block = Table | Figure | Partial


@dataclass(frozen=True)
class Section:
    name: str  # one word: the link in the page's menu, and in lower case the anchor
    heading: str
    lead: str = ""  # a few sentences under the heading
    blocks: Sequence[Block] = ()
    findings: Sequence[Finding] = ()
    summary: Mapping[str, Any] = field(default_factory=dict)  # keys to add to summary.json
    leads: bool = False  # it comes before the heads and the examples
