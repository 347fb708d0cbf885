"""The section on a run's snapshots: how each head's lead changed during training."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from math import ceil, nan

import numpy as np
from matplotlib.axes import Axes

from seqlens.analysis.decomposition.terms import GROUPS
from seqlens.analysis.heads.head import Head
from seqlens.core.hooks import LayerId
from seqlens.core.sections import Figure, Section
from seqlens.core.wording import counted
from seqlens.report.figures.style import COLOURS, legend_above
from seqlens.report.format import SITE_NAMES

_HEADS_IN_A_ROW = 4
_LIMITS = (-25, 125)  # percent. A group that works against the others goes below 0
_GAP = 0.12  # between two charts, as a part of each one's room


def learning_sections(heads_by_step: Mapping[int, Sequence[Head]]) -> list[Section]:
    """Chart each head's lead at each snapshot. Without snapshots there is no section."""
    if not heads_by_step:
        return []
    steps = list(heads_by_step)
    layers: dict[LayerId, list[Sequence[Head]]] = defaultdict(list)
    for history in zip(*heads_by_step.values(), strict=True):
        layers[history[0].id.layer_id].append(history)

    figures = []
    for (site, layer), histories in layers.items():
        name = f"learning-{site}-{layer}"
        heading = f"{SITE_NAMES[site].capitalize()}, layer {layer}"
        draw = partial(_draw_layer, steps, histories)
        figures.append(Figure(name, heading, draw, wide=len(histories) > 1, tall=len(histories) > _HEADS_IN_A_ROW))
    examples = heads_by_step[steps[0]][0].examples
    lead = (
        f"The parts of position, tokens and context in each head’s lead, at {counted(len(steps), 'snapshot')}, on "
        f"{counted(examples, 'example')}. Bands are 95% intervals. Early steps are drawn further apart."
    )
    summary = [{"step": step, "heads": list(map(_as_json, heads))} for step, heads in heads_by_step.items()]
    return [Section("Learning", "How the heads took shape", lead, figures, summary={"snapshots": summary})]


def _as_json(head: Head) -> dict[str, object]:
    return {**head.id._asdict(), "label": head.label, "lead": head.terms.lead, "focus": head.patterns.focus}


def _draw_layer(steps: list[int], histories: Sequence[Sequence[Head]], axes: Axes) -> None:
    columns = min(len(histories), _HEADS_IN_A_ROW)
    rows = ceil(len(histories) / columns)
    axes.set_axis_off()
    for number, history in enumerate(histories):
        row, column = divmod(number, columns)
        box = (column / columns, 1 - (row + 1) / rows, (1 - _GAP) / columns, (1 - _GAP) / rows)
        chart = axes.inset_axes(box)
        _draw_head(chart, steps, history)
        chart.tick_params(labelleft=column == 0, labelbottom=row == rows - 1)
        if column == 0:
            chart.set_ylabel("Part of the lead, %")
        if row == rows - 1:
            chart.set_xlabel("Training step")
    legend_above(axes, chart.get_legend_handles_labels()[0])


def _draw_head(chart: Axes, steps: list[int], history: Sequence[Head]) -> None:
    places = np.sqrt(steps)
    for group in GROUPS:
        parts, lows, highs = 100 * np.array([_part_with_interval(head, group) for head in history]).T
        chart.plot(places, parts, marker="o", markersize=3, color=COLOURS[group], label=group.capitalize())
        chart.fill_between(places, lows, highs, color=COLOURS[group], alpha=0.15, linewidth=0)
    ticks = sorted({steps[0], steps[len(steps) // 2], steps[-1]})
    chart.set_xticks(np.sqrt(ticks), [f"{step:,}" for step in ticks])
    chart.set(ylim=_LIMITS, yticks=[0, 50, 100])
    chart.grid(axis="y")
    chart.set_title(f"Head {history[0].head}", fontsize="medium", pad=0)


def _part_with_interval(head: Head, group: str) -> list[float]:
    terms = head.terms
    if terms.lead is None or terms.intervals is None:
        return [nan, nan, nan]
    return [terms.lead[group], *terms.intervals["lead"][group]]
