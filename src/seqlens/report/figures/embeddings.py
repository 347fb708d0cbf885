"""Texts as points in the plane of their vectors' first principal components (Sutskever et al. 2014, figure 2)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.axes import Axes

from seqlens.analysis.geometry import principal_plane
from seqlens.report.figures.style import COLOURS, legend_above
from seqlens.report.format import percent, visible

_COLOURS = ("accent", "tokens", "context", "sink", "position", "ink")
_MOST_POINTS, _MOST_NAMED, _NAME_LETTERS = 3000, 30, 42
_LETTER_INCHES, _LINE_INCHES = 0.062, 0.17


def plot_vectors(axes: Axes, vectors: np.ndarray, texts: Sequence[str], labels: Sequence[str | None]) -> None:
    """The commonest labels have colours. Texts are written, in their order, wherever there is room."""
    plane = principal_plane(torch.from_numpy(vectors))
    points, labels = plane.points[:_MOST_POINTS].numpy(), labels[:_MOST_POINTS]
    common = [label for label, _ in Counter(filter(None, labels)).most_common(len(_COLOURS))]
    size, handles = 7 if len(points) > 100 else 22, []
    others = [label not in common for label in labels]
    axes.scatter(
        points[others, 0],
        points[others, 1],
        s=size,
        color=COLOURS["muted" if common else "accent"],
        alpha=0.45,
        linewidths=0,
    )
    for label, colour in zip(common, _COLOURS, strict=False):
        chosen = points[[each == label for each in labels]]
        handles.append(axes.scatter(chosen[:, 0], chosen[:, 1], s=size, color=COLOURS[colour], alpha=0.6, linewidths=0))
        handles[-1].set_label(f"\u200b{_name(label, 18)}")  # Matplotlib would hide one that starts with an underscore
    if common:
        legend_above(axes, handles)
    axes.set(xticks=[], yticks=[])
    axes.set_xlabel(f"The first two principal components, which hold {percent(plane.variance)} of the variance")
    _write_names(axes, points, texts)


def _write_names(axes: Axes, points: np.ndarray, texts: Sequence[str]) -> None:
    axes.autoscale_view()  # until then the limits are not those that will be drawn
    inches = axes.transData.transform(points) / axes.figure.dpi
    middle, taken = (
        inches[:, 0].mean() / 2 + (inches[:, 0].min() + inches[:, 0].max()) / 4,
        list[tuple[float, float, float]](),
    )
    for point, (x, y), text in zip(points, inches, texts, strict=False):
        name, leftwards = _name(text, _NAME_LETTERS), x > middle
        start = x - leftwards * len(name) * _LETTER_INCHES
        end = start + len(name) * _LETTER_INCHES
        if len(taken) < _MOST_NAMED and all(abs(y - at) > _LINE_INCHES or end < a or b < start for a, b, at in taken):
            taken.append((start - 0.1, end + 0.1, y))
            axes.plot(*point, "o", markersize=4, fillstyle="none", color=COLOURS["ink"], markeredgewidth=0.8)
            shift, side = (-4, "right") if leftwards else (4, "left")
            axes.annotate(name, point, (shift, 0), textcoords="offset points", ha=side, va="center", fontsize=7.5)


def _name(text: str, letters: int) -> str:
    return " ".join(map(visible, text[:letters].split())) + "…" * (len(text) > letters)
