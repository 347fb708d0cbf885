"""The section on how far a model's confidence can be trusted, and on what a threshold would leave."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from seqlens.core.sections import Block, Figure, Finding, Section, Table
from seqlens.core.wording import counted
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.reliability import Reliability
from seqlens.report.figures.style import COLOURS
from seqlens.report.format import metric_name, percent, score_text

_MIN_INPUTS = 30  # for the section, and for an accuracy that a finding states
_WANTED_ACCURACY = 0.95
_LARGEST_DOT = 160  # in square points


def confidence_sections(evaluation: Evaluation | None, is_calibrated: bool) -> list[Section]:
    """Return the section, if there are enough outputs with a confidence and a reference."""
    if evaluation is None or evaluation.reliability is None or len(evaluation.inputs) < _MIN_INPUTS:
        return []
    reliability = evaluation.reliability
    lead = "An output’s confidence is the chance that all of it is right."
    if reliability.measure == "chrf":
        lead = "An output’s confidence is the chrF that it is expected to have, divided by 100."
    if not is_calibrated:
        lead += " No validation data has calibrated it for this model."
    blocks: list[Block] = [
        Figure(
            "reliability", "Confidence against results", partial(_draw, reliability=reliability), _note(reliability)
        ),
        _coverage_table(reliability),
    ]
    return [Section("Confidence", "Which outputs to trust", lead, blocks, _findings(reliability))]


def _findings(reliability: Reliability) -> list[Finding]:
    """Say how much can be answered at a high accuracy, unless the model has that anyway."""
    if reliability.measure != "accuracy":
        return []
    everything, *coverage = reliability.coverage
    for row in coverage:
        if everything.quality < _WANTED_ACCURACY <= row.quality and row.outputs >= _MIN_INPUTS:
            headline = f"On the {percent(row.share)} that it is surest of, it gets {percent(row.quality)} right."
            return [Finding(headline, f"--min-confidence {row.min_confidence:g} gives only those outputs.")]
    return []


def _note(reliability: Reliability) -> str:
    note = (
        "A dot stands for the outputs in a tenth of the range, and grows with their number. On the line, the "
        f"confidence is true. The mean gap is {100 * reliability.calibration_error:.1f} points."
    )
    if reliability.auroc is None:
        return note
    pair = "a right output is surer than a wrong one"
    if reliability.measure == "chrf":
        pair = "an output of the better half is surer than one of the worse"
    return f"{note} In {percent(reliability.auroc)} of pairs, {pair}."


def _coverage_table(reliability: Reliability) -> Table:
    measure = reliability.measure
    rows = [
        [f"{row.min_confidence:g}", percent(row.share), f"{row.outputs:,}", score_text(measure, 100 * row.quality)]
        for row in reliability.coverage
    ]
    note = (
        f"Of {counted(len(reliability.confidences), 'input')}. With predict --min-confidence P --review FILE, "
        "the others go to a file with their candidates."
    )
    columns = ["Least confidence", "Answered", "Inputs", metric_name(measure)]
    return Table("How much can be answered", columns, rows, note=note)


def _draw(axes: Axes, reliability: Reliability) -> None:
    bins = reliability.bins
    most = max(part.outputs for part in bins)
    axes.plot([0, 1], [0, 1], color=COLOURS["muted"], linewidth=1, linestyle="dashed")
    axes.scatter(
        [part.confidence for part in bins],
        [part.quality for part in bins],
        s=[_LARGEST_DOT * (0.05 + part.outputs / most) for part in bins],
        color=COLOURS["accent"],
        linewidths=0,
        clip_on=False,
        zorder=3,
    )
    axes.set(xlabel="Confidence", ylabel=metric_name(reliability.measure), xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, symbol="%" if reliability.measure == "accuracy" else ""))
    axes.grid(axis="y")
