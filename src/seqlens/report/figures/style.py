"""The look of the figures, and their conversion to SVG and PNG.

Figures are made without pyplot, so the host program's backend and open figures are never touched. Matplotlib reads its
style from the process-wide `rcParams`, and has no other way to set some of it, such as keeping text as text in SVG. So
every figure is drawn inside `report_style()`, which admits one thread at a time and undoes its changes.
"""

import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from seqlens.core.quiet import ignoring_warnings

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
_PNG_DPI = 130
_RIGHT_MARGIN = 0.25  # inches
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
# The beginnings of the rcParams that are not about looks. They stay as the host has them.
_HOST_SETTINGS = (
    "backend",
    "date.epoch",
    "docstring.",
    "figure.max_open_warning",
    "figure.raise_window",
    "interactive",
    "savefig.directory",
    "timezone",
    "tk.",
    "toolbar",
    "webagg.",
)
# Matplotlib's font may lack characters. That does no harm, since in an SVG it only measures the text.
_MISSING_GLYPH = r"Glyph \d+ .*missing from|Matplotlib currently does not support"
_drawing_lock = threading.RLock()


@contextmanager
def report_style() -> Iterator[None]:
    """Within this block, Matplotlib draws in the report's style. Both create and convert a figure inside it.

    Other threads wait here for their turn. A thread of the host that draws at the same moment does not wait, and sees
    the report's style until the block ends.
    """
    with _drawing_lock, _report_rc_params(), ignoring_warnings(UserWarning, message=_MISSING_GLYPH):
        yield


@contextmanager
def _report_rc_params() -> Iterator[None]:
    """Set Matplotlib's defaults with `_STYLE` over them, and afterwards undo exactly those changes.

    `matplotlib.rc_context` would put all the settings back, and so undo what another thread has set meanwhile.
    """
    params = matplotlib.rcParams
    wanted = _raw_items(matplotlib.rcParamsDefault) | _raw_items(matplotlib.RcParams(_STYLE))
    original = _raw_items(params)
    changes = {
        key: value for key, value in wanted.items() if not key.startswith(_HOST_SETTINGS) and value != original[key]
    }
    try:
        for key, value in changes.items():
            params._set(key, value)  # `_set` and `_get` are part of Matplotlib's stable API
        yield
    finally:
        for key, value in changes.items():
            if params._get(key) is value:
                params._set(key, original[key])


def _raw_items(params: matplotlib.RcParams) -> dict[Any, Any]:
    # Iterating over RcParams in the usual way swaps the warnings filters, and makes Matplotlib choose a backend.
    return dict(dict.items(params))


def new_axes(width: float, height: float, left: float = 0.65, bottom: float = 0.5, top: float = 0.3) -> Axes:
    """Make a figure that holds one set of axes, with this size and these margins in inches.

    The margins are fixed, since an automatic layout draws everything twice.
    """
    figure_width = left + width + _RIGHT_MARGIN
    figure_height = bottom + height + top
    figure = Figure(figsize=(figure_width, figure_height))
    return figure.add_axes((left / figure_width, bottom / figure_height, width / figure_width, height / figure_height))


def legend_above(axes: Axes, handles: Sequence[Artist] | None = None) -> None:
    """Put the legend in a row above the axes."""
    axes.legend(
        handles=handles,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=6,
        borderpad=0,
        borderaxespad=0.4,
        handlelength=1.2,
    )


def figure_of(axes: Axes) -> Figure:
    figure = axes.figure
    assert isinstance(figure, Figure)
    return figure


def to_svg(axes: Axes) -> str:
    """Return the figure that holds these axes as SVG. It has no date, so the same figure gives the same text."""
    svg = io.StringIO()
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    FigureCanvasSVG(figure_of(axes)).print_svg(svg, metadata=no_metadata)
    return svg.getvalue()


def to_png(axes: Axes) -> bytes:
    """Return the figure that holds these axes as a PNG on white."""
    png = io.BytesIO()
    figure_of(axes).savefig(png, format="png", dpi=_PNG_DPI, facecolor="white")
    return png.getvalue()
