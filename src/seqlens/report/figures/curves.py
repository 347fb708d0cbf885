"""The charts of training and of scores, and `draw_figures`, which draws all the figures that a report saves.

The pictures of single heads and examples are not among them: the page's scripts draw those.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from seqlens.core.sections import Figure, Section
from seqlens.report.content import Content
from seqlens.report.figures.heads import (
    draw_attention,
    draw_head_map,
    draw_importance,
    draw_interventions,
    draw_shares,
    draw_temporal_paths,
)
from seqlens.report.figures.style import COLOURS, legend_above, new_axes, report_style, to_svg
from seqlens.report.format import length_range, metric_name, score_text

# Sizes are in inches.
_CHART_WIDTH = 3.9
_CHART_HEIGHT = 1.9
_WIDE_CHART_WIDTH = 2.3 * _CHART_WIDTH
_TALL_CHART_HEIGHT = 2.2 * _CHART_HEIGHT
_MAX_MARKED_POINTS = 30


def draw_figures(content: Content) -> dict[str, str]:
    """Draw each figure of a report that there is data for, and return its SVG by its file's name."""
    drawings: dict[str, Callable[[Content], Axes | None]] = {
        "loss": _draw_loss,
        "validation-score": _draw_validation_score,
        "score-by-length": partial(_draw_score_by_length, side="source"),
        "score-by-target-length": partial(_draw_score_by_length, side="target"),
        "heads": draw_head_map,
        "shares": draw_shares,
        "paths": draw_temporal_paths,
        "attention": draw_attention,
        "interventions": draw_interventions,
        "importance": draw_importance,
    }
    svgs = {}
    with report_style():
        for name, draw in drawings.items():
            axes = draw(content)
            if axes is not None:
                svgs[name] = to_svg(axes)
    return svgs | draw_section_figures(content.sections)


def draw_section_figures(sections: Sequence[Section]) -> dict[str, str]:
    """Draw the figures that these sections hold, and return each one's SVG by its file's name."""
    svgs = {}
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Figure):
                svgs[block.name] = _draw_section_figure(block)
    return svgs


def _draw_section_figure(figure: Figure) -> str:
    width = _WIDE_CHART_WIDTH if figure.wide else _CHART_WIDTH
    height = _TALL_CHART_HEIGHT if figure.tall else _CHART_HEIGHT
    with report_style():
        axes = new_axes(width, height)
        figure.draw(axes)
        return to_svg(axes)


def _draw_loss(content: Content) -> Axes | None:
    training = _rows_with(content.history, "train_loss")
    validation = _rows_with(content.history, "valid_loss")
    if not training and not validation:
        return None
    axes = _new_chart("Training step", "Loss")
    if training:
        _draw_curve(axes, training, "train_loss", COLOURS["muted"], "Training")
    if validation:
        _draw_curve(axes, validation, "valid_loss", COLOURS["accent"], "Validation")
    axes.set(xlim=(0, None), ylim=(0, None))
    legend_above(axes)
    return axes


def _draw_validation_score(content: Content) -> Axes | None:
    rows = _rows_with(content.history, "valid_score")
    if not rows:
        return None
    metric = str(rows[-1].get("metric") or "score")
    axes = _new_chart("Training step", metric_name(metric))
    _draw_curve(axes, rows, "valid_score", COLOURS["accent"])

    lowest = min(row["valid_score"] for row in rows)
    highest = max(row["valid_score"] for row in rows)
    margin = max((highest - lowest) / 10, 0.5)
    bottom = max(lowest - margin, min(lowest, 0))  # the margin never takes the axis below zero
    axes.set(xlim=(0, None), ylim=(bottom, highest + margin))

    records = [row for row in rows if row.get("best")]
    if records:
        step = records[-1]["step"]
        score = float(records[-1]["valid_score"])
        label = f"Saved model: {score_text(metric, score)} at step {step:,}"
        axes.plot(step, score, "o", markersize=9, fillstyle="none", color=COLOURS["ink"], label=label, clip_on=False)
        legend_above(axes)
    return axes


def _draw_score_by_length(content: Content, side: str) -> Axes | None:
    if content.evaluation is None:
        return None
    metric = content.main_metric
    groups = content.evaluation.buckets_with(metric, side)
    if len(groups) < 2:
        return None
    scores = [float(group[metric]) for group in groups]

    units = content.source_units if side == "source" else content.target_units
    axes = _new_chart(f"{side.capitalize()} length in {units}", metric_name(metric))
    bars = axes.bar(range(len(groups)), scores, width=0.6, color=COLOURS["accent"])
    axes.bar_label(bars, [score_text(metric, score) for score in scores], padding=3)
    axes.set_xticks(range(len(groups)), [length_range(group) for group in groups])
    top = max(*scores, 10) * 1.2  # with space for the bars' labels
    axes.set_ylim(0, min(top, 100))
    return axes


def _rows_with(history: Sequence[Mapping[str, Any]], key: str) -> list[Mapping[str, Any]]:
    """Return the rows of the training history that have a finite value for `key`."""
    return [row for row in history if row.get(key) is not None and math.isfinite(row[key])]


def _new_chart(x_label: str, y_label: str) -> Axes:
    axes = new_axes(_CHART_WIDTH, _CHART_HEIGHT)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    return axes


def _draw_curve(axes: Axes, rows: Sequence[Mapping[str, Any]], key: str, colour: str, label: str | None = None) -> None:
    steps = [row["step"] for row in rows]
    values = [row[key] for row in rows]
    marker = "o" if len(rows) <= _MAX_MARKED_POINTS else None
    axes.plot(steps, values, color=colour, label=label, marker=marker, markersize=3, clip_on=False)
