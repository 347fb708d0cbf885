"""Draws texts as points in the plane of their vectors' first principal components (Sutskever et al. 2014, figure 2)."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes

from seqlens.analysis.geometry import principal_plane
from seqlens.report.figures.style import COLOURS, legend_above
from seqlens.report.format import percent, visible

_LABEL_COLOURS = ("accent", "tokens", "context", "sink", "position", "ink")
_MAX_POINTS = 3000
_MAX_LARGE_POINTS = 100  # more points than this are drawn small
_MAX_CAPTIONS = 30
_CAPTION_LETTERS = 42
_LABEL_LETTERS = 18
_LETTER_INCHES = 0.062
_LINE_INCHES = 0.17
_GAP_INCHES = 0.1


class _Extent(NamedTuple):
    """The place of one caption on the figure, in inches."""

    left: float
    right: float
    y: float

    def is_clear_of(self, other: "_Extent") -> bool:
        if abs(self.y - other.y) > _LINE_INCHES:
            return True
        return self.right < other.left - _GAP_INCHES or other.right + _GAP_INCHES < self.left


def draw_vectors(axes: Axes, vectors: np.ndarray, texts: Sequence[str], labels: Sequence[str | None]) -> None:
    """Draw a point for each vector.

    Args:
        axes: Where to draw.
        vectors: One row for each text.
        texts: They are written beside their points, in this order, wherever there is space.
        labels: The class of each text, or None. The commonest classes get colours.
    """
    plane = principal_plane(torch.from_numpy(vectors))
    points = plane.points[:_MAX_POINTS].numpy()
    labels = labels[:_MAX_POINTS]
    counts = Counter(label for label in labels if label)
    coloured_labels = [label for label, _ in counts.most_common(len(_LABEL_COLOURS))]
    size = 7 if len(points) > _MAX_LARGE_POINTS else 22

    others = points[[label not in coloured_labels for label in labels]]
    other_colour = "muted" if coloured_labels else "accent"
    axes.scatter(others[:, 0], others[:, 1], s=size, color=COLOURS[other_colour], alpha=0.45, linewidths=0)

    handles = []
    for coloured_label, colour in zip(coloured_labels, _LABEL_COLOURS, strict=False):
        members = points[[label == coloured_label for label in labels]]
        dots = axes.scatter(members[:, 0], members[:, 1], s=size, color=COLOURS[colour], alpha=0.6, linewidths=0)
        # Without the zero-width space, Matplotlib would hide a label that starts with an underscore.
        dots.set_label("\u200b" + _shorten(coloured_label, _LABEL_LETTERS))
        handles.append(dots)
    if handles:
        legend_above(axes, handles)

    axes.set(xticks=[], yticks=[])
    axes.set_xlabel(f"The first two principal components, which hold {percent(plane.variance)} of the variance")
    _draw_captions(axes, points, texts)


def _draw_captions(axes: Axes, points: np.ndarray, texts: Sequence[str]) -> None:
    """Write each text beside its point and towards the middle, unless it would run into an earlier one."""
    axes.autoscale_view()  # until then the limits are not those that will be drawn
    inches = axes.transData.transform(points) / axes.figure.dpi
    xs = inches[:, 0]
    middle = xs.mean() / 2 + (xs.min() + xs.max()) / 4  # halfway between the points' mean and their range's centre

    written: list[_Extent] = []
    for point, (x, y), text in zip(points, inches, texts, strict=False):
        caption = _shorten(text, _CAPTION_LETTERS)
        width = len(caption) * _LETTER_INCHES
        if x > middle:
            extent = _Extent(x - width, x, y)
            offset = (-4, 0)
            alignment = "right"
        else:
            extent = _Extent(x, x + width, y)
            offset = (4, 0)
            alignment = "left"
        if not all(extent.is_clear_of(other) for other in written):
            continue

        axes.plot(*point, "o", markersize=4, fillstyle="none", color=COLOURS["ink"], markeredgewidth=0.8)
        axes.annotate(caption, point, offset, textcoords="offset points", ha=alignment, va="center", fontsize=7.5)
        written.append(extent)
        if len(written) == _MAX_CAPTIONS:
            break


def _shorten(text: str, letters: int) -> str:
    shown = " ".join(visible(word) for word in text[:letters].split())
    if len(text) > letters:
        return shown + "…"
    return shown
