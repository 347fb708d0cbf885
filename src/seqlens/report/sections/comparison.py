"""The findings, tables and figures on the page that compares models."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from seqlens.core.sections import Block, Figure, Finding, Partial, Section, Table
from seqlens.core.wording import counted
from seqlens.metrics.significance import RESAMPLES
from seqlens.report.comparison_data import ComparedModel, ComparisonData
from seqlens.report.figures.style import COLOURS
from seqlens.report.format import length_range, metric_name, percent, score_text, source_text, visible
from seqlens.report.score_notes import describe_scores

_SIGNIFICANCE_LEVEL = 0.05
_SMALLEST_SHOWN_P = 0.001
_SHOWN_DIFFERENCES = 8
_LINE_COLOURS = ("accent", "tokens", "context", "ink", "position", "muted")
_MARKERS = "osD^vP*"
_MAX_LEGEND_LETTERS = 24
_ATTENTION_COLUMNS = ("Model", "Heads", "Focus", "Moves on", "Position", "Tokens", "Context")


def comparison_findings(data: ComparisonData) -> list[Finding]:
    """Say which model scores best, whether its lead is significant, and which decodes fastest."""
    best, *others = data.ranked
    metric = metric_name(data.metric)
    best_score = score_text(data.metric, best.score)
    if not others:
        return [Finding(f"{best.name} scores {best_score} in {metric}.", "There is no other model to compare it with.")]

    second = others[0]
    p_value = best.p_value(second)
    if p_value < _SIGNIFICANCE_LEVEL:
        headline = f"{best.name} is best, by {abs(best.score - second.score):.1f} points."
        verdict = "The difference is significant"
    else:
        headline = "No model is clearly the best."
        verdict = "The difference is not significant, and may be due to the choice of inputs"
    p_text = _p_text(p_value)
    if p_value >= _SMALLEST_SHOWN_P:
        p_text = f"= {p_text}"
    second_score = score_text(data.metric, second.score)
    detail = f"For {best.name}, {metric} is {best_score} against {second_score} for {second.name}. "
    detail += f"{verdict} (p {p_text})."

    fastest, *_, slowest = sorted(data.models, key=lambda model: -model.inputs_per_second)
    speedup = fastest.inputs_per_second / slowest.inputs_per_second
    speed = Finding(
        f"{fastest.name} decodes fastest.", f"It is {speedup:.1f} times as fast as {slowest.name}, in one timing."
    )
    return [Finding(headline, detail), speed]


def comparison_sections(data: ComparisonData) -> list[Section]:
    """Return the sections on scores, on attention if any model has some, on differences and on examples."""
    sections = [_scores_section(data)]
    if any(model.attention for model in data.models):
        sections.append(_attention_section(data))
    sections += _differences_sections(data)
    sections.append(_examples_section(data))
    return sections


def main_table(data: ComparisonData) -> Table:
    """Return the table of each model's scores, size and speed, which is also what a comparison prints."""
    rows = [_main_row(data, model) for model in data.models]
    note = (
        f"p is the chance of so large a difference from {data.baseline.name} if the two were equally good, by a paired "
        f"bootstrap with {RESAMPLES:,} resamples. A difference is significant if p is below {_SIGNIFICANCE_LEVEL}. "
        "That covers the choice of test inputs, not the luck of training."
    )
    note = " ".join([note, *score_notes(data)])
    heading = f"On {counted(len(data.baseline.evaluation.inputs), 'input')}"
    return _table_without_empty_columns(heading, rows, note)


def score_notes(data: ComparisonData) -> list[str]:
    """Return the sentences that say how the table's scores were computed. Models differ at most in their case."""
    evaluations = [model.evaluation for model in data.models]
    return list(dict.fromkeys(note for evaluation in evaluations for note in describe_scores(evaluation)))


def _main_row(data: ComparisonData, model: ComparedModel) -> dict[str, str]:
    low, high = model.resampled.interval
    row = {
        "Model": model.name,
        metric_name(data.metric): score_text(data.metric, model.score),
        "95% interval": f"{low:.1f}–{high:.1f}",
        "p": "",
        "Significant": "",
    }
    if model is not data.baseline:
        p_value = model.p_value(data.baseline)
        row["p"] = _p_text(p_value)
        row["Significant"] = "yes" if p_value < _SIGNIFICANCE_LEVEL else "no"
    for metric in data.baseline.evaluation.scores:
        if metric not in (data.metric, "token_accuracy"):
            row[metric_name(metric)] = score_text(metric, model.evaluation.scores[metric])
    row["Parameters"] = _format_or_blank("{:,}", model.parameters)
    row["MB"] = _format_or_blank("{:,.1f}", model.megabytes)
    digits = 0 if model.inputs_per_second >= 10 else 1
    row["Inputs/s"] = f"{model.inputs_per_second:,.{digits}f}"
    row["Link agreement"] = _format_or_blank("{0[f1]:.1f}%", model.agreement)
    return row


def _scores_section(data: ComparisonData) -> Section:
    blocks: list[Block] = [main_table(data)]
    if len(data.buckets(data.baseline)) > 1:
        blocks.append(Figure("score-by-length", "Score by length", partial(_draw_scores_by_length, data=data)))
        blocks.append(_scores_by_length_table(data))
    if len(data.models) > 2:
        blocks.append(_pairs_table(data))
    descriptions = [[model.name, model.description] for model in data.models]
    blocks.append(Table("What they are", ["Model", "Description"], descriptions, text_columns=2, wide=True))
    return Section("Scores", "Scores, size and speed", " ".join(data.cautions), blocks)


def _pairs_table(data: ComparisonData) -> Table:
    rows = [
        [pair["better"], pair["worse"], f"{abs(pair['difference']):.1f}", _p_text(pair["p_value"])]
        for pair in data.pairs()
    ]
    note = "Each p stands alone. Among many pairs, some are small by chance."
    return Table("Every pair", ["Better", "Worse", "Difference", "p"], rows, text_columns=2, note=note, wide=True)


def _scores_by_length_table(data: ComparisonData) -> Table:
    rows = []
    for model in data.models:
        scores = [score_text(data.metric, group[data.metric]) for group in data.buckets(model)]
        rows.append([model.name, *scores])
    groups = data.buckets(data.baseline)
    rows.append(["Inputs", *(f"{group['examples']:,.0f}" for group in groups)])
    heading = f"{metric_name(data.metric)} by source length in {data.source_units}"
    return Table(heading, ["Model", *map(length_range, groups)], rows)


def _draw_scores_by_length(axes: Axes, data: ComparisonData) -> None:
    lines = []
    names = []
    for index, model in enumerate(data.models):
        colour = COLOURS[_LINE_COLOURS[index % len(_LINE_COLOURS)]]
        marker = _MARKERS[index % len(_MARKERS)]
        scores = [group[data.metric] for group in data.buckets(model)]
        lines += axes.plot(scores, color=colour, marker=marker, markersize=4, clip_on=False)
        end_of_name = model.name[-_MAX_LEGEND_LETTERS:]
        names.append(" ".join(visible(word) for word in end_of_name.split(" ")))

    groups = data.buckets(data.baseline)
    axes.set_xticks(range(len(groups)), [length_range(group) for group in groups])
    axes.set(xlabel=f"Source length in {data.source_units}", ylabel=metric_name(data.metric), ylim=(0, None))
    axes.grid(axis="y")
    axes.legend(lines, names, ncols=1 + len(names) // 5, fontsize=8)


def _attention_section(data: ComparisonData) -> Section:
    rows = [_attention_row(model) for model in data.models]
    note = (
        "The figures are those of the sharpest head that is no sink: its largest weight, how often its most attended "
        "token moves forward, and the shares of its score. The report of seqlens explain has every head."
    )
    blocks = [_table_without_empty_columns("Heads", rows, note, text_columns=2)]
    if any(model.agreement for model in data.models):
        blocks.append(_agreement_table(data))
    lead = "Measured on the heads that read the source, with each model following its own outputs."
    return Section("Attention", "How each model attends", lead, blocks)


def _attention_row(model: ComparedModel) -> dict[str, str]:
    row = dict.fromkeys(_ATTENTION_COLUMNS, "")
    row["Model"] = model.name
    attention = model.attention
    if attention is None:
        row["Heads"] = "none"
        return row

    row["Heads"] = ", ".join(f"{heads} {label}" for label, heads in attention.labels.most_common())
    if attention.focus is not None:
        row["Focus"] = percent(attention.focus)
    if attention.forward is not None:
        row["Moves on"] = percent(attention.forward)
    if attention.shares:
        for group in ("position", "tokens", "context"):
            row[group.capitalize()] = percent(attention.shares[group])
    return row


def _agreement_table(data: ComparisonData) -> Table:
    rows = []
    for model in data.models:
        if model.agreement:
            scores = [f"{model.agreement[name]:.1f}%" for name in ("precision", "recall", "f1")]
            rows.append([model.name, *scores])
    note = (
        f"Attention's links between each source and its reference, against those of {data.aligner}. "
        "Those have errors too, so this is agreement and not accuracy."
    )
    columns = ["Model", "Precision", "Recall", "F1"]
    return Table("Agreement with statistical word alignment", columns, rows, note=note, wide=True)


def _differences_sections(data: ComparisonData) -> list[Section]:
    """List, for each model, the inputs on which it is furthest ahead of all the others."""
    if len(data.models) < 2:
        return []
    evaluation = data.baseline.evaluation
    columns = ["Source", "Reference", *(model.name for model in data.models)]
    blocks = []
    for model, ahead in zip(data.models, data.rows_ahead(), strict=True):
        rows = []
        for row in ahead[:_SHOWN_DIFFERENCES]:
            example = evaluation.inputs[row]
            parts = [source_text(example.source, data.source_units), example.second_source, example.features]
            texts = [evaluation.references[row][0], *(other.evaluation.predictions[row].text for other in data.models)]
            rows.append([" · ".join(filter(None, parts)), *(text or "∅" for text in texts)])
        if rows:
            heading = f"{model.name} does best on {counted(len(ahead), 'input')}"
            blocks.append(Table(heading, columns, rows, text_columns=len(columns), wide=True))
    outputs = zip(*(model.evaluation.predictions for model in data.models), strict=True)
    differing = sum(len({prediction.text for prediction in predictions}) > 1 for predictions in outputs)
    lead = f"The outputs differ on {differing:,} of {counted(len(evaluation.inputs), 'input')}."
    if blocks:
        lead += " Each table has the inputs on which one model is furthest ahead of the others."
    return [Section("Differences", "Where the models differ", lead, blocks)]


def _examples_section(data: ComparisonData) -> Section:
    evaluation = data.baseline.evaluation
    examples: list[dict[str, Any]] = []
    for index, row in enumerate(data.shown_rows):
        outputs = [
            (model.name, model.evaluation.predictions[row].text, model.attention_maps[index]) for model in data.models
        ]
        example = {
            "source": source_text(evaluation.inputs[row].source, data.source_units),
            "input": evaluation.inputs[row],
            "reference": evaluation.references[row][0],
            "outputs": outputs,
        }
        examples.append(example)
    lead = (
        "A row is an output token and a column a source token. For a network, the shade is the mean weight of the top "
        "layer's heads; for another model it marks the token that was translated."
    )
    block = Partial("comparison_examples.html.j2", examples, ["comparison.css"])
    return Section("Examples", "The same inputs through each model", lead, [block])


def _table_without_empty_columns(
    heading: str, rows: Sequence[Mapping[str, str]], note: str, text_columns: int = 1
) -> Table:
    """Make a table from rows that map a column's name to its cell, leaving out columns that are blank throughout."""
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    cells = [[row[column] for column in columns] for row in rows]
    return Table(heading, columns, cells, text_columns, note, wide=True)


def _format_or_blank(template: str, value: object) -> str:
    if value is None:
        return ""
    return template.format(value)


def _p_text(p_value: float) -> str:
    if p_value < _SMALLEST_SHOWN_P:
        return f"< {_SMALLEST_SHOWN_P}"
    return f"{p_value:.3f}"
