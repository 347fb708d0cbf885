"""Pictures of hidden states, each drawn on given axes. A model's report and the paper's figures share them."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from seqlens.analysis.dynamics.results import Clouds, Drift, ExampleAttention, Grid, Paths, Points, Tree
from seqlens.report.figures.style import COLOURS
from seqlens.report.format import visible

# The colours of Aitken et al. 2021. The null states are those without input.
_ENCODER_COLOUR = "#e8791a"
_DECODER_COLOUR = "#8347c2"
_NULL_ENCODER_COLOUR = "#2e9e4f"
_NULL_DECODER_COLOUR = "#d6353a"

_PALETTE = ("#2a78c9", "#e39a1f", "#1f9d84", "#c2577f", "#7a74b8", "#8c564b", "#7f9c1f", "#17a9bf")
_WEIGHT_SHADES = LinearSegmentedColormap.from_list("weights", ["#f3f4f8", COLOURS["accent"]])
_PREFIX_SHADES = LinearSegmentedColormap.from_list("prefixes", ["#f0281e", "#000000"])
_MAX_SHORT_LEGEND = 5  # entries
_EPSILON = 1e-12


def draw_paths(axes: Axes, paths: Paths) -> None:
    """Draw the temporal components of the encoder and the decoder, as two paths through time."""
    _set_up_plane(axes)
    _draw_path(axes, paths.encoder, _ENCODER_COLOUR)
    _draw_path(axes, paths.decoder, _DECODER_COLOUR)
    _draw_legend(axes, [_line_handle("Encoder", _ENCODER_COLOUR), _line_handle("Decoder", _DECODER_COLOUR)])


def draw_drift(axes: Axes, drift: Drift, is_decoder: bool) -> None:
    """Draw the path of the temporal components beside the path that the states take without input."""
    if is_decoder:
        colour = _DECODER_COLOUR
        null_colour = _NULL_DECODER_COLOUR
    else:
        colour = _ENCODER_COLOUR
        null_colour = _NULL_ENCODER_COLOUR
    _set_up_plane(axes)
    _draw_path(axes, drift.temporal, colour)
    _draw_path(axes, drift.null, null_colour)
    _draw_legend(axes, [_line_handle("Temporal", colour), _line_handle("Without input", null_colour)])


def draw_distances(axes: Axes, drift: Drift) -> None:
    """Draw how far the states without input lie from the temporal components at each step."""
    steps = range(1, len(drift.by_step) + 1)
    axes.plot(steps, drift.by_step, color=COLOURS["ink"], linewidth=1.2)
    axes.set(xlabel="Step", ylim=(0, max(0.5, 1.1 * max(drift.by_step))))
    axes.set_title(f"Distance, mean {drift.distance:.2f}", fontsize=8, color=COLOURS["muted"])
    axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="y")


def draw_weights(axes: Axes, weights: Grid) -> None:
    """Draw attention weights, with the source across and the output down."""
    largest = max(max(row) for row in weights)
    axes.pcolormesh(np.array(weights), cmap=_WEIGHT_SHADES, vmin=0, vmax=largest, rasterized=True)
    axes.set(xticks=[], yticks=[], xlabel="Source", ylabel="Output", aspect="equal")
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)


def draw_example(axes: Axes, example: ExampleAttention) -> None:
    """Draw the attention weights on one example, labelled with its tokens."""
    draw_weights(axes, example.weights)
    axes.set(xlabel="", ylabel="")
    axes.set_xticks(np.arange(len(example.source)) + 0.5, map(visible, example.source), rotation=90, fontsize=7)
    axes.set_yticks(np.arange(len(example.outputs)) + 0.5, map(visible, example.outputs), fontsize=7)


def draw_clouds(axes: Axes, clouds: Clouds, with_state_readouts: bool = False) -> None:
    """Draw each word's input component as a cross in a cloud of its input-delta components, and readouts as lines."""
    _set_up_plane(axes)
    word_colours = {cluster.word: colour for cluster, colour in zip(clouds.encoder, _PALETTE, strict=False)}
    output_colours = _output_colours(clouds, word_colours)

    for cluster in clouds.decoder:
        _draw_dots(axes, cluster.points, s=5, color=_darken(output_colours[cluster.word], 0.6), zorder=2)
    for cluster in clouds.encoder:
        colour = word_colours[cluster.word]
        _draw_dots(axes, cluster.points, s=9, color=colour, alpha=0.35)
        axes.plot(*cluster.centre, "X", color=_darken(colour, 0.75), markeredgecolor="white", markersize=8)

    # Readouts have a scale of their own, so the longest is drawn a little longer than the longest input component.
    longest_input = max(math.hypot(*cluster.centre) for cluster in clouds.encoder)
    longest_readout = max((math.hypot(*readout) for readout in clouds.readouts.values()), default=0)
    scale = 1.25 * longest_input / max(longest_readout, _EPSILON)
    for output, (x, y) in clouds.readouts.items():
        axes.plot([0, scale * x], [0, scale * y], color=output_colours[output], linewidth=1.3, zorder=1)
        _draw_tip_label(axes, visible(output), scale * x, scale * y, output_colours[output])
    if with_state_readouts:
        for output, (x, y) in clouds.state_readouts.items():
            axes.plot([0, scale * x], [0, scale * y], color=output_colours[output], linewidth=5, alpha=0.4, zorder=3)

    axes.margins(0.15)
    _draw_legend(axes, [_marker_handle(visible(word), colour, "X") for word, colour in word_colours.items()])


def draw_side_clouds(axes: Axes, clouds: Clouds) -> None:
    """Draw the clouds as seen from the side, where the readouts of the decoder's state stand out."""
    draw_clouds(axes, clouds, with_state_readouts=True)
    axes.set_ylabel("Along the mean readout of the state")


def draw_tree(axes: Axes, tree: Tree, in_time: bool) -> None:
    """Draw a line through the encoder's states for each way of beginning a source.

    With `in_time`, the horizontal axis follows the temporal components, which lays the steps side by side.
    """
    _set_up_plane(axes)
    axes.set_aspect("auto")
    if in_time:
        axes.set(xlabel="PC 0 of the temporal components", ylabel="PC 0 of the rest")
        paths = np.array(tree.paths_in_time)
    else:
        paths = np.array(tree.paths)

    prefixes, steps, _ = paths.shape
    colours = _PREFIX_SHADES(np.linspace(0, 1, prefixes))
    axes.add_collection(LineCollection(list(paths), colors=colours, linewidths=0.4, alpha=0.35))
    for step in range(steps):
        _draw_dots(axes, paths[:, step], s=9, color=_PALETTE[step], zorder=3)
    _draw_legend(axes, [_marker_handle(f"Step {step + 1}", _PALETTE[step], "o") for step in range(steps)])


def _output_colours(clouds: Clouds, word_colours: dict[str, str]) -> dict[str, str]:
    """Give each output the colour of the source word that stands for it most strongly, or else a spare one."""
    weakest_first = sorted(clouds.encoder, key=lambda cluster: math.hypot(*cluster.centre))
    paired = {cluster.meaning: word_colours[cluster.word] for cluster in weakest_first}
    if not any(paired):  # without attention no word stands for an output, and the two sides pair up in order
        paired = dict(zip(clouds.readouts, _PALETTE, strict=False))

    unused = _PALETTE[len(word_colours) :]
    spare = cycle(unused or _PALETTE)
    return {output: paired.get(output) or next(spare) for output in clouds.readouts}


def _set_up_plane(axes: Axes) -> None:
    axes.set(xlabel="PC 0", ylabel="PC 1", xticks=[], yticks=[])
    axes.set_aspect("equal", adjustable="datalim")
    axes.spines["left"].set_visible(True)


def _draw_path(axes: Axes, points: Points, colour: str) -> None:
    """Draw a path from a square to a star, lighter at earlier steps."""
    path = np.array(points)
    shades = [(*to_rgb(colour), alpha) for alpha in np.linspace(0.3, 1, len(path))]
    segments = np.stack([path[:-1], path[1:]], axis=1)
    axes.add_collection(LineCollection(list(segments), colors=shades, linewidths=1.6))
    _draw_dots(axes, path, s=9, color=shades)
    axes.plot(*path[0], "s", color=colour, markersize=6, alpha=0.6)
    axes.plot(*path[-1], "*", color=colour, markersize=11)


def _draw_dots(axes: Axes, points: Points | np.ndarray, **style: Any) -> None:
    x, y = np.array(points).T
    axes.scatter(x, y, linewidths=0, **style)


def _draw_tip_label(axes: Axes, text: str, x: float, y: float, colour: str) -> None:
    """Write a text just beyond the tip of the line from the origin to (x, y)."""
    offset = 7 * np.array([x, y]) / max(math.hypot(x, y), _EPSILON)  # in points
    if abs(offset[0]) < 3:
        alignment = "center"
    elif x > 0:
        alignment = "left"
    else:
        alignment = "right"
    axes.annotate(
        text, (x, y), tuple(offset), textcoords="offset points", ha=alignment, va="center", color=colour, fontsize=8
    )


def _draw_legend(axes: Axes, handles: Sequence[Line2D]) -> None:
    corner: Literal["lower left", "lower right"]
    if len(handles) > _MAX_SHORT_LEGEND:
        # A long legend may be wider than its panel, and there is space only to the left.
        corner = "lower right"
        anchor = (1, 1)
    else:
        corner = "lower left"
        anchor = (0, 1)
    axes.legend(
        handles=handles,
        loc=corner,
        bbox_to_anchor=anchor,
        ncols=8,
        fontsize=7.5,
        borderpad=0,
        borderaxespad=0.2,
        columnspacing=0.7,
        handlelength=0.9,
        handletextpad=0.3,
    )


def _line_handle(label: str, colour: str) -> Line2D:
    return Line2D([], [], color=colour, label=label, linestyle="-")


def _marker_handle(label: str, colour: str, marker: str) -> Line2D:
    return Line2D([], [], color=colour, label=label, marker=marker, linestyle="none")


def _darken(colour: str, brightness: float) -> tuple[float, float, float]:
    red, green, blue = to_rgb(colour)
    return red * brightness, green * brightness, blue * brightness
