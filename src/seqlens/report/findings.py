"""The sentences that open a report. Each states a measurement, and claims no more than was measured."""

import math
from collections import Counter
from collections.abc import Mapping
from statistics import fmean

from seqlens.core.sections import Finding
from seqlens.core.wording import counted
from seqlens.report.content import Content
from seqlens.report.format import length_range, percent, quoted, score_text
from seqlens.report.head_findings import head_findings
from seqlens.report.skill import failure_of_outputs

_MIN_EXAMPLES_IN_LENGTH_GROUP = 30
# Between the edit errors of the shortest and the longest texts:
_MIN_ERROR_CHANGE = 3  # points
_MIN_ERROR_RATIO = 1.5
_MIN_ERROR_COUNT = 3
_MIN_SHARE_OF_WRONG = 0.25  # of the wrong outputs, for a fault to be named


def report_findings(content: Content) -> list[Finding]:
    """Return the findings of a report, the most telling first."""
    findings: list[Finding | None] = [
        _quality(content),
        _failure(content),
        _row_accuracy(content),
        _early_or_looping(content),
    ]
    for section in content.sections:
        findings += section.findings

    # A section that comes first shows attention of another kind, so a lack of heads would be no news.
    has_other_attention = any(section.comes_first for section in content.sections)
    if content.analysis is not None and (content.heads or not has_other_attention):
        findings += head_findings(content.analysis)

    findings.append(_errors_by_length(content))
    findings.append(_commonest_error(content))
    return [finding for finding in findings if finding is not None]


def _quality(content: Content) -> Finding:
    """State the model's main score."""
    if content.evaluation is None:
        inputs = counted(len(content.outcomes), "input")
        return Finding("Its outputs are not scored.", f"The {inputs} came without references.")
    scores = content.evaluation.scores
    inputs = counted(len(content.evaluation.inputs), "input")

    if content.main_metric == "perplexity":
        return _perplexity(content, scores, inputs)
    if content.main_metric == "edit_error":
        error_rate = score_text("edit_error", scores["edit_error"])
        unit = content.target_units.removesuffix("s")
        return Finding(f"Its {unit} error rate is {error_rate} on {inputs}.", "Capitals and punctuation count.")

    accuracy = score_text("accuracy", scores["accuracy"])
    if content.main_metric == "bleu":
        headline = f"It scores {scores['bleu']:.1f} BLEU on {inputs}."
        return Finding(headline, f"{accuracy} of its outputs equal a reference.")
    if content.target_units == "labels":
        return Finding(f"It labels {accuracy} of {inputs} rightly.", _describe_majority_baseline(content))
    return Finding(f"It gets {accuracy} of {inputs} exactly right.", _describe_near_misses(content))


def _perplexity(content: Content, scores: Mapping[str, float], inputs: str) -> Finding:
    if "perplexity" not in scores:
        return Finding("It has no perplexity.", f"It predicts no token of the {inputs}.")
    perplexity = score_text("perplexity", scores["perplexity"])
    if "negative_elbo" in scores:  # a variational model gives only a bound
        perplexity = f"at most {perplexity}"
    detail = "That is for each token that it predicts."
    if list(content.grids) == ["encoder"]:
        detail = "That is for the tokens that were masked, about one in seven."
    return Finding(f"Its perplexity is {perplexity} on {inputs}.", detail)


def _failure(content: Content) -> Finding | None:
    """Say if the model cannot do its task."""
    evidence = failure_of_outputs(content.evaluation)
    ablations = content.ablations
    if evidence is None and ablations is not None and ablations.fails_task:
        baseline = ablations.baseline
        evidence = (
            f"Its likeliest token is right at {percent(baseline.right_choices)} of steps, and the commonest token "
            f"would be at {percent(baseline.best_guess)}."
        )
        if content.evaluation is None:
            evidence = (
                f"It gives the tokens of its own outputs a probability of {percent(math.exp(-baseline.loss))}, and "
                f"{percent(baseline.best_guess)} of them are one and the same."
            )
    if evidence is None:
        return None
    if content.heads:
        evidence += " So what its heads do says nothing of how the task is done."
    return Finding("It cannot do its task.", evidence)


def _row_accuracy(content: Content) -> Finding | None:
    """State the score by row, if inputs repeat and the report leads with the score by input."""
    evaluation = content.evaluation
    if evaluation is None or content.main_metric != "accuracy" or "row_accuracy" not in evaluation.scores:
        return None
    row_accuracy = score_text("row_accuracy", evaluation.scores["row_accuracy"])
    return Finding(
        f"Row by row, it gets {row_accuracy} of {counted(evaluation.scoring.num_rows, 'row')} right.",
        "Some inputs repeat. The first figure counts each once, and accepts any of its targets.",
    )


def _describe_majority_baseline(content: Content) -> str:
    labels = Counter(outcome.reference for outcome in content.outcomes if outcome.reference is not None)
    label, times = labels.most_common(1)[0]
    return f"Always answering {quoted(label)} would give {100 * times / labels.total():.1f}%."


def _describe_near_misses(content: Content) -> str:
    distances = [len(outcome.edits) for outcome in content.outcomes if outcome.edits]
    if not distances:
        return "No output differs."
    near_misses = distances.count(1)
    verb = "is" if near_misses == 1 else "are"
    unit = content.target_units.removesuffix("s")
    return f"Of the {counted(len(distances), 'wrong output')}, {near_misses:,} {verb} one {unit} away from a reference."


def _early_or_looping(content: Content) -> Finding | None:
    """Say if many outputs stop early or repeat themselves, which no count of single tokens would show."""
    wrong = [outcome for outcome in content.outcomes if outcome.edits and outcome.prediction.candidates]
    early = [outcome for outcome in wrong if outcome.stops_early]
    looping = [outcome for outcome in wrong if outcome.loops]
    faulty = max(early, looping, key=len)
    if len(faulty) < max(_MIN_ERROR_COUNT, _MIN_SHARE_OF_WRONG * len(wrong)):
        return None
    how_many = f"Of the {counted(len(wrong), 'wrong output')}, {len(faulty):,}"
    if faulty is looping:
        return Finding(
            "Many outputs repeat themselves.", f"{how_many} run on and on with the same {content.target_units}."
        )
    written = fmean(len(outcome.output_tokens) for outcome in early)
    wanted = fmean(len(outcome.reference_tokens) for outcome in early)
    return Finding(
        "Many outputs stop early.",
        f"{how_many} are far too short, with {written:.0f} {content.target_units} on average in place of {wanted:.0f}.",
    )


def _errors_by_length(content: Content) -> Finding | None:
    """Compare the shortest and the longest texts of the side where that matters most, if they differ much.

    Errors count for each token, since a longer output is less often wholly right even if no token is any harder.
    """
    evaluation = content.evaluation
    if evaluation is None:
        return None
    contrasts = []
    for side, name, units in [
        ("source", "inputs", evaluation.source_units),
        ("target", "targets", content.target_units),
    ]:
        groups = evaluation.buckets_with("edit_error", side)
        groups = [group for group in groups if group["examples"] >= _MIN_EXAMPLES_IN_LENGTH_GROUP]
        if len(groups) >= 2:
            contrasts.append((groups[0], groups[-1], name, units))
    if not contrasts:
        return None
    shortest, longest, name, units = max(contrasts, key=lambda pair: abs(pair[1]["edit_error"] - pair[0]["edit_error"]))
    low, high = sorted([shortest["edit_error"], longest["edit_error"]])
    if high - low < _MIN_ERROR_CHANGE or high < _MIN_ERROR_RATIO * low:
        return None

    worse = "long" if longest["edit_error"] == high else "short"
    on_shortest = f"{score_text('edit_error', shortest['edit_error'])} at {length_range(shortest)}"
    on_longest = f"{score_text('edit_error', longest['edit_error'])} at {length_range(longest)}"
    return Finding(
        f"It makes more errors for each {content.target_units.removesuffix('s')} on {worse} {name}.",
        f"The edit error is {on_shortest} {units}, and {on_longest}.",
    )


def _commonest_error(content: Content) -> Finding | None:
    if not content.errors:
        return None
    error = content.errors[0]
    if error.count < _MIN_ERROR_COUNT:
        return None

    expected = quoted(error.reference or "")
    written = quoted(error.output or "")
    if error.output is None:
        action = f"leaving out {expected}"
    elif error.reference is None:
        action = f"adding {written}"
    else:
        action = f"writing {written} for {expected}"
    edits = sum(len(outcome.edits) for outcome in content.outcomes if outcome.prediction.candidates)
    unit = "error" if content.target_units == "labels" else "edit"
    return Finding(f"Its commonest error is {action}.", f"That is {error.count:,} of {counted(edits, unit)}.")
