"""The saved figures of heads and interventions. The page draws its own, which answer to clicks."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch

from seqlens.analysis.decomposition.terms import GROUPS
from seqlens.analysis.interventions.ablation import VERIFIED_HEADS, Effect
from seqlens.report.content import Content
from seqlens.report.figures.style import COLOURS, legend_above, new_axes
from seqlens.report.format import SITE_NAMES, head_name, intervention_name, signed

_CELL_INCHES = 0.24
_LONGEST_LABEL = 16
_MOST_BARS = 24
_MOST_TICKS = 64
_TONES = {"positional": "position", "lexical": "tokens", "contextual": "context", "sink": "sink", "mixed": "mixed"}


def head_map(content: Content) -> Axes | None:
    if len(content.heads) < 2:
        return None
    grids, left, squares, colours, ticks = content.grids, 0, [], [], {}
    layers = max(map(len, grids.values()))
    columns = sum(max(len(grid[0]), 6) + 1 for grid in grids.values()) - 1
    axes = new_axes(_CELL_INCHES * max(columns, 18), _CELL_INCHES * layers, bottom=0.6)
    for site, grid in grids.items():
        for head in (head for layer in grid for head in layer):
            corners = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * 0.44
            squares.append(corners + np.array([left + head.head, head.layer]))
            colours.append(COLOURS[_TONES.get(head.label or "", "line")])
            ticks[left + head.head] = str(head.head)
        axes.annotate(SITE_NAMES[site].capitalize(), (left - 0.44, -0.5), (0, -28), textcoords="offset points")
        left += max(len(grid[0]), 6) + 1
    axes.add_collection(PolyCollection(squares, facecolors=colours))
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlim=(-0.5, max(columns, 18) - 0.5), ylim=(-0.5, layers - 0.5), yticks=range(layers), ylabel="Layer")
    axes.spines["bottom"].set_visible(False)
    legend_above(axes, [Patch(color=COLOURS[tone], label=label) for label, tone in _TONES.items()])
    return axes


def shares(content: Content) -> Axes | None:
    """Of each head; or, where there are many, of the highest-ranked."""
    heads = [head for head in content.heads if head.terms.groups]
    if (ablations := content.ablations) is not None and len(heads) > _MOST_BARS:
        heads.sort(key=lambda head: -ablations.gradients[head.id])
    if not (heads := heads[:_MOST_BARS]):
        return None
    axes, starts = _bars([f"{head_name(head)}: {head.label or 'unlabelled'}" for head in heads]), np.zeros(len(heads))
    for group in GROUPS:
        widths = np.array([100 * (head.terms.groups or {})[group] for head in heads])
        axes.barh(range(len(heads)), widths, left=starts, height=0.7, color=COLOURS[group], label=group.capitalize())
        starts += widths
    axes.set(xlim=(0, 100), xlabel="Share of the attention score, %")
    legend_above(axes)
    return axes


def paths(content: Content) -> Axes | None:
    if content.study is None or not content.heads:
        return None
    head, axes = content.study.first_head, new_axes(3, 3, left=0.25)
    for points, colour, name in ((head.paths.keys, "muted", "Keys"), (head.paths.queries, "accent", "Queries")):
        axes.plot(*points.numpy().T, marker="o", markersize=3, linewidth=1, color=COLOURS[colour], label=name)
        axes.annotate("0", tuple(points[0].tolist()), (4, 4), textcoords="offset points", color=COLOURS[colour])
    axes.set(xticks=[], yticks=[], xlabel=f"Temporal paths of {head_name(head)}")
    axes.set_aspect("equal", adjustable="datalim")
    legend_above(axes)
    return axes


def attention(content: Content) -> Axes | None:
    if content.study is None or (example := content.cover_example) is None or example.map is None:
        return None
    source, outputs = ([_short(label) for label in side.labels] for side in (example.map.source, example.map.outputs))
    every = 1 + len(source) // _MOST_TICKS * 4
    left, top = (0.25 + 0.09 * max(map(len, labels)) for labels in (outputs, source))
    axes = new_axes(_CELL_INCHES * len(source) / every, _CELL_INCHES * len(outputs), left=left, bottom=0.35, top=top)
    shades = LinearSegmentedColormap.from_list("attention", ["#f4f5fa", COLOURS["accent"]])
    axes.pcolormesh(example.map.cover.numpy(), cmap=shades, vmin=0, rasterized=every > 1)
    axes.xaxis.tick_top()
    axes.set_xticks(np.arange(0, len(source), every) + 0.5, source[::every])
    for text in axes.get_xticklabels():
        text.set_rotation(90 if len(text.get_text()) > 2 else 0)
    axes.set_yticks(np.arange(len(outputs)) + 0.5, outputs)
    axes.set(ylim=(len(outputs), 0), xlabel=content.study.cover_name.capitalize())
    return axes


def interventions(content: Content) -> Axes | None:
    return _losses(content.ablations.effects) if content.ablations and content.ablations.effects else None


def importance(content: Content) -> Axes | None:
    return _losses(list(content.ablations.removals.values())[:VERIFIED_HEADS]) if content.ablations else None


def _losses(effects: Sequence[Effect]) -> Axes:
    axes, changes = (
        _bars([intervention_name(each.intervention) for each in effects]),
        [each.loss_change for each in effects],
    )
    axes.barh(range(len(effects)), changes, height=0.7, color=COLOURS["accent"])
    lows, highs = zip(*(effect.loss_change_interval for effect in effects), strict=True)
    axes.hlines(range(len(effects)), lows, highs, color=COLOURS["ink"], linewidth=1)
    for row, (change, high) in enumerate(zip(changes, highs, strict=True)):
        axes.annotate(signed(change), (max(high, 0), row), (4, 0), textcoords="offset points", va="center")
    axes.margins(x=0.15)
    axes.set_xlabel("Change in loss, nats a token")
    return axes


def _bars(names: list[str]) -> Axes:
    axes = new_axes(3.7, _CELL_INCHES * (len(names) + 0.5), left=0.3 + 0.068 * max(map(len, names)))
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.25, -0.75)
    return axes


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
