"""A comparison as the tables and figures of its page."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from matplotlib.axes import Axes

from seqlens.core.predictor import Units
from seqlens.core.sections import Block, Figure, Finding, Partial, Section, Table
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.metrics.significance import RESAMPLES, Resampled
from seqlens.report.figures.style import COLOURS
from seqlens.report.format import count, length_range, metric_name, percent, score_text, source_text, visible

SIGNIFICANT = 0.05
_LINE_COLOURS = ("accent", "tokens", "context", "ink", "position", "muted")
_MARKERS = "osD^vP*"
_LONGEST_LABEL = 24


@dataclass(frozen=True)
class Picture:
    """Where a model looked for each token of one output."""

    source: list[str]
    output: list[str]
    weights: list[list[float]]


@dataclass(frozen=True)
class AttentionSummary:
    """A model's heads over the source. `focus`, `forward` and `shares` are those of its sharpest that is no sink."""

    labels: Counter[str]
    focus: float | None
    forward: float | None
    shares: dict[str, float] | None


@dataclass(frozen=True)
class ComparedModel:
    name: str
    description: str
    parameters: int | None
    megabytes: float | None
    inputs_per_second: float
    evaluation: Evaluation
    resampled: Resampled
    attending: AttentionSummary | None
    agreement: dict[str, float] | None  # of its attention with the statistical links: precision, recall and f1
    pictures: list[Picture | None]  # for each shown input


@dataclass(frozen=True)
class ComparisonData:
    """The first entrant is the baseline."""

    entrants: Sequence[ComparedModel]
    metric: str
    source_units: Units
    shown: list[int]  # the inputs that have pictures
    aligner: str | None  # where the statistical links came from

    @property
    def ranked(self) -> list[ComparedModel]:
        sign = 1 if self.metric in LOWER_IS_BETTER else -1
        return sorted(self.entrants, key=lambda entrant: sign * entrant.resampled.score)

    def pairs(self) -> list[dict[str, Any]]:
        """Each model against each worse one."""
        return [
            {
                "better": better.name,
                "worse": worse.name,
                "difference": better.resampled.score - worse.resampled.score,
                "p_value": better.resampled.p_value(worse.resampled),
            }
            for better, worse in combinations(self.ranked, 2)
        ]

    def as_json(self) -> dict[str, Any]:
        baseline = self.entrants[0]
        models = [
            {
                "name": each.name,
                "description": each.description,
                "scores": each.evaluation.scores,
                "interval": list(each.resampled.interval),
                "p_value": None if each is baseline else each.resampled.p_value(baseline.resampled),
                "parameters": each.parameters,
                "megabytes": each.megabytes,
                "inputs_per_second": each.inputs_per_second,
                "by_length": each.evaluation.by_length,
                "attention": each.attending and vars(each.attending) | {"labels": dict(each.attending.labels)},
                "agreement": each.agreement,
            }
            for each in self.entrants
        ]
        head = {"metric": self.metric, "examples": len(baseline.evaluation.inputs), "resamples": RESAMPLES}
        return head | {"aligner": self.aligner, "models": models, "pairs": self.pairs()}


def main_table(contest: ComparisonData) -> Table:
    baseline, metric = contest.entrants[0], contest.metric
    others = [name for name in baseline.evaluation.scores if name not in (metric, "token_accuracy")]
    columns: dict[str, Callable[[ComparedModel], str]] = {
        "Model": lambda each: each.name,
        metric_name(metric): lambda each: score_text(metric, each.resampled.score),
        "95% interval": lambda each: "{:.1f}–{:.1f}".format(*each.resampled.interval),
        "p": lambda each: "" if each is baseline else _p(each.resampled.p_value(baseline.resampled)),
        **{metric_name(name): _score_column(name) for name in others},
        "Parameters": lambda each: _optional("{:,}", each.parameters),
        "MB": lambda each: _optional("{:,.1f}", each.megabytes),
        "Inputs/s": lambda each: f"{each.inputs_per_second:,.{0 if each.inputs_per_second >= 10 else 1}f}",
        "Link agreement": lambda each: _optional("{0[f1]:.1f}%", each.agreement),
    }
    note = (
        f"p is the chance of so large a difference from {baseline.name} if the two were equally good, by a paired "
        f"bootstrap with {RESAMPLES:,} resamples. It covers the choice of test inputs, not the luck of training."
    )
    return _table(f"On {count(len(baseline.evaluation.inputs), 'input')}", contest, columns, note)


def findings(contest: ComparisonData) -> list[Finding]:
    best, *rest = contest.ranked
    name, score = metric_name(contest.metric), score_text(contest.metric, best.resampled.score)
    if not rest:
        return [Finding(f"{best.name} scores {score} in {name}.", "There is no other model to compare it with.")]
    second = rest[0]
    p, gap = best.resampled.p_value(second.resampled), abs(best.resampled.score - second.resampled.score)
    detail = f"{name} is {score} against {score_text(contest.metric, second.resampled.score)} for {second.name}"
    headline = f"{best.name} is best, by {gap:.1f} points." if p < SIGNIFICANT else "No model is clearly the best."
    fastest, *_, slowest = sorted(contest.entrants, key=lambda each: -each.inputs_per_second)
    return [
        Finding(headline, f"For {best.name}, {detail} (p {'' if p < 0.001 else '= '}{_p(p)})."),
        Finding(
            f"{fastest.name} decodes fastest.",
            f"It is {fastest.inputs_per_second / slowest.inputs_per_second:.1f} times as fast as {slowest.name}, "
            "in one timing.",
        ),
    ]


def sections(contest: ComparisonData) -> list[Section]:
    scores: list[Block] = [main_table(contest)]
    if len(contest.entrants[0].evaluation.by_length) > 1:
        scores += [
            Figure("score-by-length", "Score by length", lambda axes: _draw_lengths(contest, axes)),
            _lengths(contest),
        ]
    if len(contest.entrants) > 2:
        rows = [
            [pair["better"], pair["worse"], f"{abs(pair['difference']):.1f}", _p(pair["p_value"])]
            for pair in contest.pairs()
        ]
        note = "Each p stands alone. Among many pairs, some are small by chance."
        scores.append(Table("Every pair", ["Better", "Worse", "Difference", "p"], rows, 2, note, wide=True))
    described = [[each.name, each.description] for each in contest.entrants]
    scores.append(Table("What they are", ["Model", "Description"], described, text_columns=2, wide=True))
    found = [Section("Scores", "Scores, size and speed", "", scores)]
    if any(each.attending for each in contest.entrants):
        lead = "Measured on the heads that read the source, with each model following its own outputs."
        found.append(Section("Attention", "How each model attends", lead, _attention(contest)))
    lead = (
        "A row is an output token and a column a source token. For a network, the shade is the mean weight of the top "
        "layer's heads; for another model it marks the token that was translated."
    )
    examples = Partial("comparison_examples.html.j2", _examples(contest), ["comparison.css"])
    return [*found, Section("Examples", "The same inputs through each model", lead, [examples])]


def _attention(contest: ComparisonData) -> list[Block]:
    def measured(show: Callable[[Any], str]) -> Callable[[ComparedModel], str]:
        return lambda each: show(each.attending) if each.attending else ""

    def share(group: str) -> Callable[[ComparedModel], str]:
        return measured(lambda found: percent(found.shares[group]) if found.shares else "")

    columns = {
        "Model": lambda each: each.name,
        "Heads": lambda each: (
            ", ".join(f"{n} {label}" for label, n in each.attending.labels.most_common()) if each.attending else "none"
        ),
        "Focus": measured(lambda found: "" if found.focus is None else percent(found.focus)),
        "Moves on": measured(lambda found: "" if found.forward is None else percent(found.forward)),
        **{group.capitalize(): share(group) for group in ("position", "tokens", "context")},
    }
    note = (
        "The figures are those of the sharpest head that is no sink: its largest weight, how often its most attended "
        "token moves forward, and the shares of its score. The report of seqlens explain has every head."
    )
    tables: list[Block] = [_table("Heads", contest, columns, note, text_columns=2)]
    if rows := [
        [each.name, *(f"{value:.1f}%" for value in each.agreement.values())]
        for each in contest.entrants
        if each.agreement
    ]:
        note = (
            f"Attention's links between each source and its reference, against those of {contest.aligner}. "
            "Those have errors too, so this is agreement and not accuracy."
        )
        tables.append(
            Table(
                "Agreement with statistical word alignment", ["Model", "Precision", "Recall", "F1"], rows, 1, note, True
            )
        )
    return tables


def _examples(contest: ComparisonData) -> list[dict[str, Any]]:
    evaluation = contest.entrants[0].evaluation
    return [
        {
            "source": source_text(evaluation.inputs[row].source, contest.source_units),
            "input": evaluation.inputs[row],
            "reference": evaluation.references[row][0],
            "outputs": [
                (each.name, each.evaluation.predictions[row].text, each.pictures[index]) for each in contest.entrants
            ],
        }
        for index, row in enumerate(contest.shown)
    ]


def _lengths(contest: ComparisonData) -> Table:
    groups, metric = contest.entrants[0].evaluation.by_length, contest.metric
    rows = [
        [each.name, *(score_text(metric, group[metric]) for group in each.evaluation.by_length)]
        for each in contest.entrants
    ]
    rows.append(["Inputs", *(f"{group['examples']:,.0f}" for group in groups)])
    return Table(
        f"{metric_name(metric)} by source length in {contest.source_units}", ["Model", *map(length_range, groups)], rows
    )


def _draw_lengths(contest: ComparisonData, axes: Axes) -> None:
    lines = []
    for index, each in enumerate(contest.entrants):
        colour, marker = COLOURS[_LINE_COLOURS[index % len(_LINE_COLOURS)]], _MARKERS[index % len(_MARKERS)]
        scores = [group[contest.metric] for group in each.evaluation.by_length]
        lines += axes.plot(scores, color=colour, marker=marker, markersize=4, clip_on=False)
    groups = contest.entrants[0].evaluation.by_length
    axes.set_xticks(range(len(groups)), [length_range(group) for group in groups])
    axes.set(xlabel=f"Source length in {contest.source_units}", ylabel=metric_name(contest.metric), ylim=(0, None))
    axes.grid(axis="y")
    names = [" ".join(map(visible, each.name[-_LONGEST_LABEL:].split(" "))) for each in contest.entrants]
    axes.legend(lines, names, ncols=1 + len(names) // 5, fontsize=8)


def _table(
    heading: str,
    contest: ComparisonData,
    columns: dict[str, Callable[[ComparedModel], str]],
    note: str,
    text_columns: int = 1,
) -> Table:
    """Without the columns that no model has a value for."""
    cells = {name: [show(each) for each in contest.entrants] for name, show in columns.items()}
    cells = {name: column for name, column in cells.items() if any(column)}
    return Table(heading, list(cells), list(zip(*cells.values(), strict=True)), text_columns, note, wide=True)


def _score_column(metric: str) -> Callable[[ComparedModel], str]:
    return lambda each: score_text(metric, each.evaluation.scores[metric])


def _optional(form: str, value: object) -> str:
    return "" if value is None else form.format(value)


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
