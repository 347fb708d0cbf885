"""Pictures of hidden states, each on given axes. A model's report and the paper's figures share them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from seqlens.analysis.dynamics.results import Clouds, Drift, Grid, Map, Paths, Points, Tree
from seqlens.report.figures.style import COLOURS
from seqlens.report.format import visible

# The paper's colours.
ENCODER, DECODER, NULL_ENCODER, NULL_DECODER = "#e8791a", "#8347c2", "#2e9e4f", "#d6353a"
_OF_WORDS = ("#2a78c9", "#e39a1f", "#1f9d84", "#c2577f", "#7a74b8", "#8c564b", "#7f9c1f", "#17a9bf")
_WEIGHTS = LinearSegmentedColormap.from_list("weights", ["#f3f4f8", COLOURS["accent"]])
_PREFIXES = LinearSegmentedColormap.from_list("prefixes", ["#f0281e", "#000000"])
_SHORT_KEY = 5


def paths(axes: Axes, found: Paths) -> None:
    _plane(axes)
    _path(axes, found.encoder, ENCODER)
    _path(axes, found.decoder, DECODER)
    _key(axes, [_line("Encoder", ENCODER), _line("Decoder", DECODER)])


def drift(axes: Axes, found: Drift, decoder: bool) -> None:
    colour, null = (DECODER, NULL_DECODER) if decoder else (ENCODER, NULL_ENCODER)
    _plane(axes)
    _path(axes, found.temporal, colour)
    _path(axes, found.null, null)
    _key(axes, [_line("Temporal", colour), _line("Without input", null)])


def distances(axes: Axes, found: Drift) -> None:
    axes.plot(range(1, len(found.by_step) + 1), found.by_step, color=COLOURS["ink"], linewidth=1.2)
    axes.set(xlabel="Step", ylim=(0, max(0.5, 1.1 * max(found.by_step))))
    axes.set_title(f"Distance, mean {found.distance:.2f}", fontsize=8, color=COLOURS["muted"])
    axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="y")


def weights(axes: Axes, grid: Grid) -> None:
    axes.pcolormesh(np.array(grid), cmap=_WEIGHTS, vmin=0, vmax=max(map(max, grid)), rasterized=True)
    axes.set(xticks=[], yticks=[], xlabel="Source", ylabel="Output", aspect="equal")
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)


def example(axes: Axes, found: Map) -> None:
    weights(axes, found.weights)
    axes.set(xlabel="", ylabel="")
    axes.set_xticks(np.arange(len(found.source)) + 0.5, map(visible, found.source), rotation=90, fontsize=7)
    axes.set_yticks(np.arange(len(found.outputs)) + 0.5, map(visible, found.outputs), fontsize=7)


def clouds(axes: Axes, found: Clouds, with_state_readouts: bool = False) -> None:
    """Readouts have a scale of their own, so they are drawn as long as the input components."""
    _plane(axes)
    colours = dict(zip((each.word for each in found.encoder), _OF_WORDS, strict=False))
    spare = iter(_OF_WORDS * 2 if len(colours) == len(_OF_WORDS) else _OF_WORDS[len(colours) :] * len(_OF_WORDS))
    # An output takes the colour of the word that stands for it most strongly.
    by_size = sorted(found.encoder, key=lambda each: math.hypot(*each.centre))
    meant = {each.meaning: colours[each.word] for each in by_size}
    if not any(meant):  # without attention no word stands for an output, and the two sides pair up in order
        meant = dict(zip(found.readouts, _OF_WORDS, strict=False))
    of_output = {label: meant.get(label) or next(spare) for label in found.readouts}
    for each in found.decoder:
        _dots(axes, each.points, s=5, color=_shade(of_output[each.word], 0.6), zorder=2)
    for each in found.encoder:
        _dots(axes, each.points, s=9, color=colours[each.word], alpha=0.35)
        axes.plot(*each.centre, "X", color=_shade(colours[each.word], 0.75), markeredgecolor="white", markersize=8)
    reach = 1.25 * max(math.hypot(*each.centre) for each in found.encoder)
    scale = reach / max([1e-12, *(math.hypot(*ray) for ray in found.readouts.values())])
    for label, (x, y) in found.readouts.items():
        axes.plot([0, scale * x], [0, scale * y], color=of_output[label], linewidth=1.3, zorder=1)
        _label(axes, visible(label), scale * x, scale * y, of_output[label])
    for label, (x, y) in found.state_readouts.items() if with_state_readouts else ():
        axes.plot([0, scale * x], [0, scale * y], color=of_output[label], linewidth=5, alpha=0.4, zorder=3)
    axes.margins(0.15)
    _key(axes, [_line(visible(word), colour, "X") for word, colour in colours.items()])


def side_clouds(axes: Axes, found: Clouds) -> None:
    clouds(axes, found, with_state_readouts=True)
    axes.set_ylabel("Along the mean readout of the state")


def tree(axes: Axes, found: Tree, in_time: bool) -> None:
    _plane(axes)
    axes.set_aspect("auto")
    if in_time:
        axes.set(xlabel="PC 0 of the temporal components", ylabel="PC 0 of the rest")
    points = np.array(found.paths_in_time if in_time else found.paths)
    colours = _PREFIXES(np.linspace(0, 1, len(points)))
    axes.add_collection(LineCollection(list(points), colors=colours, linewidths=0.4, alpha=0.35))
    for step, cluster in enumerate(points.transpose(1, 0, 2)):
        _dots(axes, cluster, s=9, color=_OF_WORDS[step], zorder=3)
    _key(axes, [_line(f"Step {step + 1}", _OF_WORDS[step], "o") for step in range(points.shape[1])])


def _plane(axes: Axes) -> None:
    axes.set(xlabel="PC 0", ylabel="PC 1", xticks=[], yticks=[])
    axes.set_aspect("equal", adjustable="datalim")
    axes.spines["left"].set_visible(True)


def _path(axes: Axes, points: Points, colour: str) -> None:
    """Lighter at earlier times, from a square to a star."""
    path = np.array(points)
    shades = [(*to_rgb(colour), alpha) for alpha in np.linspace(0.3, 1, len(path))]
    axes.add_collection(LineCollection(list(np.stack([path[:-1], path[1:]], axis=1)), colors=shades, linewidths=1.6))
    _dots(axes, path, s=9, color=shades)
    axes.plot(*path[0], "s", color=colour, markersize=6, alpha=0.6)
    axes.plot(*path[-1], "*", color=colour, markersize=11)


def _dots(axes: Axes, points: Points | np.ndarray, **style: Any) -> None:
    x, y = np.array(points).T
    axes.scatter(x, y, linewidths=0, **style)


def _label(axes: Axes, text: str, x: float, y: float, colour: str) -> None:
    away = 7 * np.array([x, y]) / max(math.hypot(x, y), 1e-12)
    side = "center" if abs(away[0]) < 3 else "left" if x > 0 else "right"
    axes.annotate(text, (x, y), tuple(away), textcoords="offset points", ha=side, va="center", color=colour, fontsize=8)


def _line(label: str, colour: str, marker: str | None = None) -> Line2D:
    return Line2D([], [], color=colour, label=label, marker=marker, linestyle="none" if marker else "-")


def _key(axes: Axes, handles: Sequence[Line2D]) -> None:
    spacing = {"borderpad": 0, "borderaxespad": 0.2, "columnspacing": 0.7, "handlelength": 0.9, "handletextpad": 0.3}
    # A long key may be wider than its panel, and there is room only to the left.
    long = len(handles) > _SHORT_KEY
    axes.legend(
        handles=handles,
        loc="lower right" if long else "lower left",
        bbox_to_anchor=(int(long), 1),
        ncols=8,
        fontsize=7.5,
        **spacing,
    )


def _shade(colour: str, brightness: float) -> tuple[float, float, float]:
    red, green, blue = to_rgb(colour)
    return red * brightness, green * brightness, blue * brightness
