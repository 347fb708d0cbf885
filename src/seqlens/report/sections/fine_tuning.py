"""The sections of a report that set a fine-tuned model beside the model that it started from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seqlens.core.sections import Block, Figure, Finding, Section, Table
from seqlens.core.wording import counted
from seqlens.metrics.confidence import Measure
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.significance import RESAMPLES, resample
from seqlens.report.diff_data import DiffData
from seqlens.report.format import metric_name, score_text
from seqlens.report.sections.diff import attention_findings, heads_table, moved_maps

_SHOWN_OUTPUTS = 6
_SHOWN_HEADS = 12
_SIGNIFICANCE_LEVEL = 0.05
_HEADING = "Before and after fine-tuning"


def scores_section(before: Evaluation, after: Evaluation, metric: str, prefix: str) -> Section:
    """Compare the scores of the two models on the same inputs, and show the outputs that changed most."""
    measure: Measure = "chrf" if "chrf" in after.scores else "accuracy"
    gains = after.qualities(measure) - before.qualities(measure)
    order = np.argsort(gains, kind="stable")
    better = [int(row) for row in order[::-1] if gains[row] > 0]
    worse = [int(row) for row in order if gains[row] < 0]

    blocks: list[Block] = [_scores_table(before, after)]
    for heading, rows in (("Outputs that improved most", better), ("Outputs that got worse", worse)):
        if rows:
            blocks.append(_outputs_table(heading, rows[:_SHOWN_OUTPUTS], before, after, prefix))
    changes = f"By {metric_name(measure)}, {counted(len(better), 'output')} improved and {len(worse):,} got worse."
    first, last = (score_text(metric, evaluation.scores[metric]) for evaluation in (before, after))
    finding = Finding(
        f"Fine-tuning took {metric_name(metric)} from {first} to {last}.", changes + _doubt(before, after, metric)
    )
    lead = (
        f"Both models answered the same {counted(len(gains), 'validation input')}. These also chose the weights, so a "
        "test set of its own gives a fairer figure."
    )
    summary = {"before": before.scores, "after": after.scores, "improved": len(better), "worse": len(worse)}
    return Section("Before", _HEADING, lead, blocks, [finding], {"fine_tuning": summary | {"kept_base": False}}, True)


def kept_base_section(before: Evaluation, after: Evaluation | None, metric: str) -> Section:
    """Say that the model is the starting one. `after` is that of the trained weights, if any got so far."""
    score = score_text(metric, before.scores[metric])
    finding = Finding(
        "Training did not beat the base model, so this is the base model.",
        f"Its {metric_name(metric)} on the validation data is {score}.",
    )
    lead = "No validation did better than the first, which came before training. The training curves show them all."
    blocks = []
    summary = {"before": before.scores, "after": None, "kept_base": True}
    if after is not None:
        lead = "The trained weights did no better than the base model on the same inputs, and were not kept."
        blocks.append(_scores_table(before, after))
        summary["after"] = after.scores
    return Section("Before", _HEADING, lead, blocks, [finding], {"fine_tuning": summary}, comes_first=True)


def heads_section(data: DiffData) -> Section:
    """Say which heads changed, as `seqlens diff` does."""
    findings = attention_findings(data)
    maps: Sequence[Figure] = [replace(figure, name=f"moved-{figure.name}") for figure in moved_maps(data)]
    table = replace(heads_table(data, _SHOWN_HEADS), heading="The heads that moved most, before → after")
    sentences = [f"{finding.headline} {finding.detail}" for finding in findings[1:]]
    lead = " ".join(["The maps show the part of each head’s weight that lies on other tokens than before.", *sentences])
    return Section("Changes", "Which heads changed", lead, [*maps, table], findings[:1], {"diff": data.as_json()}, True)


def incomparable_heads_section() -> Section:
    lead = "The tokenizer has new tokens for characters in most of these texts, so the heads cannot be compared."
    return Section("Changes", "Which heads changed", lead, comes_first=True)


def _scores_table(before: Evaluation, after: Evaluation) -> Table:
    rows = []
    for name, score in after.scores.items():
        if name in before.scores:
            rows.append([metric_name(name), score_text(name, before.scores[name]), score_text(name, score)])
    note = "Perplexity is for each token, so it compares less well if the tokenizer was given new characters."
    return Table("Scores", ["Score", "Before", "After"], rows, note=note)


def _outputs_table(heading: str, rows: Sequence[int], before: Evaluation, after: Evaluation, prefix: str) -> Table:
    cells = []
    for row in rows:
        source = after.inputs[row].source.removeprefix(prefix)
        texts = [source, after.references[row][0], before.predictions[row].text, after.predictions[row].text]
        cells.append([text or "∅" for text in texts])
    return Table(heading, ["Source", "Reference", "Before", "After"], cells, text_columns=4, wide=True)


def _doubt(before: Evaluation, after: Evaluation, metric: str) -> str:
    """Return a sentence if the paired bootstrap cannot tell the gain from chance, and otherwise nothing."""
    if metric not in after.scoring.metrics:
        return ""
    old, new = (resample(after.scoring, metric, [each.text for each in side.predictions]) for side in (before, after))
    p_value = new.p_value(old)
    if p_value < _SIGNIFICANCE_LEVEL:
        return ""
    return f" So small a difference may be due to the choice of inputs (p = {p_value:.2f}, {RESAMPLES:,} resamples)."
