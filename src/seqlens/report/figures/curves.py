"""The figures that are saved as files. The page draws its pictures of single heads and examples itself."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from seqlens.core.sections import Figure, Section
from seqlens.report.content import Content
from seqlens.report.figures import heads as head_figures
from seqlens.report.figures.style import COLOURS, legend_above, new_axes, report_style, to_svg
from seqlens.report.format import length_range, metric_name, score_text

_CHART_SIZE = (3.9, 1.9)


def draw_figures(content: Content) -> dict[str, str]:
    """SVG by file name, for each figure that there is data for."""
    drawings = {
        "loss": _loss,
        "validation-score": _validation_score,
        "score-by-length": _score_by_length,
        "heads": head_figures.head_map,
        "shares": head_figures.shares,
        "paths": head_figures.paths,
        "attention": head_figures.attention,
        "interventions": head_figures.interventions,
        "importance": head_figures.importance,
    }
    with report_style():
        drawn = {name: to_svg(axes) for name, draw in drawings.items() if (axes := draw(content)) is not None}
    return drawn | draw_added(content.sections)


def draw_added(sections: Sequence[Section]) -> dict[str, str]:
    """SVG by file name, for the sections' own figures."""
    blocks = [block for section in sections for block in section.blocks]
    with report_style():
        return {block.name: to_svg(_added(block)) for block in blocks if isinstance(block, Figure)}


def _added(figure: Figure) -> Axes:
    width, height = _CHART_SIZE
    axes = new_axes(2.3 * width if figure.wide else width, 2.2 * height if figure.tall else height)
    figure.draw(axes)
    return axes


def measured_rows(history: Sequence[Mapping[str, Any]], key: str) -> list[Mapping[str, Any]]:
    return [row for row in history if row.get(key) is not None and math.isfinite(row[key])]


def _chart(x_label: str, y_label: str) -> Axes:
    axes = new_axes(*_CHART_SIZE)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    return axes


def _curve(axes: Axes, rows: Sequence[Mapping[str, Any]], key: str, colour: str, label: str | None = None) -> None:
    marker = "o" if len(rows) <= 30 else None
    steps, values = [row["step"] for row in rows], [row[key] for row in rows]
    axes.plot(steps, values, color=COLOURS[colour], label=label, marker=marker, markersize=3, clip_on=False)


def _loss(content: Content) -> Axes | None:
    training, validation = (measured_rows(content.history, key) for key in ("train_loss", "valid_loss"))
    if not training and not validation:
        return None
    axes = _chart("Training step", "Loss")
    if training:
        _curve(axes, training, "train_loss", "muted", "Training")
    if validation:
        _curve(axes, validation, "valid_loss", "accent", "Validation")
    axes.set(xlim=(0, None), ylim=(0, None))
    legend_above(axes)
    return axes


def _validation_score(content: Content) -> Axes | None:
    if not (rows := measured_rows(content.history, "valid_score")):
        return None
    metric = str(rows[-1].get("metric") or "score")
    axes = _chart("Training step", metric_name(metric))
    _curve(axes, rows, "valid_score", "accent")
    scores = [row["valid_score"] for row in rows]
    margin = max((max(scores) - min(scores)) / 10, 0.5)
    axes.set(xlim=(0, None), ylim=(max(min(scores) - margin, min(*scores, 0)), max(scores) + margin))
    if saved := [row for row in rows if row.get("best")]:
        step, score = saved[-1]["step"], float(saved[-1]["valid_score"])
        label = f"Saved model: {score_text(metric, score)} at step {step:,}"
        axes.plot(step, score, "o", markersize=9, fillstyle="none", color=COLOURS["ink"], label=label, clip_on=False)
        legend_above(axes)
    return axes


def _score_by_length(content: Content) -> Axes | None:
    if content.evaluation is None or len(groups := content.evaluation.by_length) < 2:
        return None
    metric = content.main_metric
    axes = _chart(f"Source length in {content.source_units}", metric_name(metric))
    scores = [float(group[metric]) for group in groups]
    bars = axes.bar(range(len(groups)), scores, width=0.6, color=COLOURS["accent"])
    axes.bar_label(bars, [score_text(metric, score) for score in scores], padding=3)
    axes.set_xticks(range(len(groups)), [length_range(group) for group in groups])
    axes.set_ylim(0, min(max(*scores, 10) * 1.2, 100))
    return axes
