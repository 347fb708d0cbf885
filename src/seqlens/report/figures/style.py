"""Matplotlib, set up to draw SVG in which text stays text, and without touching the caller's own settings."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

# The light theme of page.css, by the names of its variables.
COLOURS = {
    "ink": "#1c2230",
    "muted": "#626b7d",
    "line": "#e2e4ea",
    "accent": "#4146c8",
    "position": "#2a78c9",
    "tokens": "#e39a1f",
    "context": "#1f9d84",
    "sink": "#c2577f",
    "mixed": "#7a74b8",
}
_DOTS_AN_INCH = 130
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the viewer's fonts draw the text, so every script is readable
    "svg.hashsalt": "seqlens",  # the same figure gives the same file
    "text.parse_math": False,
    "font.size": 9,
    "text.color": COLOURS["ink"],
    "axes.labelcolor": COLOURS["muted"],
    "axes.edgecolor": COLOURS["line"],
    "axes.facecolor": "none",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.formatter.useoffset": False,
    "figure.facecolor": "none",
    "grid.color": COLOURS["line"],
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "xtick.color": COLOURS["muted"],
    "ytick.color": COLOURS["muted"],
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
}


@contextmanager
def report_style() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # Matplotlib's own font only measures the text.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        yield


def new_axes(width: float, height: float, left: float = 0.65, bottom: float = 0.5, top: float = 0.3) -> Axes:
    """Axes of this size, in inches. The margins are fixed, since an automatic layout draws everything twice."""
    whole_width, whole_height = left + width + 0.25, bottom + height + top
    figure = Figure(figsize=(whole_width, whole_height))
    return figure.add_axes((left / whole_width, bottom / whole_height, width / whole_width, height / whole_height))


def legend_above(axes: Axes, handles: Sequence[Artist] | None = None) -> None:
    axes.legend(
        handles=handles,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=6,
        borderpad=0,
        borderaxespad=0.4,
        handlelength=1.2,
    )


def to_svg(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    svg = io.StringIO()
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(svg, metadata=no_metadata)
    return svg.getvalue()


def to_png(axes: Axes) -> bytes:
    figure, png = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(png, format="png", dpi=_DOTS_AN_INCH, facecolor="white")
    return png.getvalue()
