"""What the model does, in sentences. Each states a measurement, and claims no more than was measured."""

from collections import Counter

from seqlens.core.sections import Finding
from seqlens.report.content import Content
from seqlens.report.head_findings import head_findings
from seqlens.report.text import count, length_range, metric_name, quoted, score_text

_LEAST_IN_LENGTH_GROUP = 30
_NOTABLE_POINTS = 10


def findings(content: Content) -> list[Finding]:
    """The most telling first."""
    # A section that leads shows attention of another kind, so a lack of heads would be no news.
    looks_otherwise = not content.heads and any(section.leads for section in content.sections)
    of_heads = [] if content.study is None or looks_otherwise else head_findings(content.study)
    added = [finding for section in content.sections for finding in section.findings]
    found = [_quality(content), *added, *of_heads, _length(content), _error(content)]
    return [finding for finding in found if finding is not None]


def _quality(content: Content) -> Finding:
    if content.evaluation is None:
        inputs = count(len(content.outcomes), "input")
        return Finding("Its outputs are not scored.", f"The {inputs} came without references.")
    scores, inputs = content.evaluation.scores, count(len(content.evaluation.inputs), "input")
    if content.main_metric == "perplexity":
        value = score_text("perplexity", scores["perplexity"]) if scores else "not known"
        bound = "at most " * ("negative_elbo" in scores)
        return Finding(
            f"Its perplexity is {bound}{value} on {inputs}.", "That is for each token, the end token included."
        )
    exact = score_text("accuracy", scores["accuracy"])
    if content.main_metric == "edit_error":
        rate = score_text("edit_error", scores["edit_error"])
        return Finding(f"Its word error rate is {rate} on {inputs}.", "Capitals and punctuation count.")
    if content.main_metric == "bleu":
        return Finding(
            f"It scores {scores['bleu']:.1f} BLEU on {inputs}.", f"{exact} of its outputs equal a reference."
        )
    edits = [len(outcome.edits) for outcome in content.outcomes if outcome.edits]
    if content.target_units == "labels":
        labels = Counter(outcome.reference for outcome in content.outcomes if outcome.reference is not None)
        ((label, times),) = labels.most_common(1)
        usual = f"Always answering {quoted(label)} would give {100 * times / labels.total():.1f}%."
        return Finding(f"It labels {exact} of {inputs} rightly.", usual)
    detail = (
        f"Of the {count(len(edits), 'wrong output')}, {edits.count(1):,} "
        f"{'is' if edits.count(1) == 1 else 'are'} one {content.target_units[:-1]} away from a reference."
    )
    return Finding(f"It gets {exact} of {inputs} exactly right.", detail if edits else "No output differs.")


def _length(content: Content) -> Finding | None:
    if content.evaluation is None:
        return None
    groups = [group for group in content.evaluation.by_length if group["examples"] >= _LEAST_IN_LENGTH_GROUP]
    metric = content.main_metric
    if len(groups) < 2 or abs(change := groups[-1][metric] - groups[0][metric]) < _NOTABLE_POINTS:
        return None
    short, long = (f"{score_text(metric, group[metric])} at {length_range(group)}" for group in (groups[0], groups[-1]))
    return Finding(
        f"It scores {'higher' if change > 0 else 'lower'} on long inputs.",
        f"{metric_name(metric)} is {short} {content.source_units}, and {long}.",
    )


def _error(content: Content) -> Finding | None:
    if not content.errors or (error := content.errors[0]).count < 3:
        return None
    expected, written = (quoted(token or "") for token in (error.reference, error.output))
    if error.output is None:
        action = f"leaving out {expected}"
    else:
        action = f"adding {written}" if error.reference is None else f"writing {written} for {expected}"
    edits = sum(len(outcome.edits) for outcome in content.outcomes if outcome.prediction.candidates)
    unit = "error" if content.target_units == "labels" else "edit"
    return Finding(f"Its commonest error is {action}.", f"That is {error.count:,} of {count(edits, unit)}.")
