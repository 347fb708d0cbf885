"""What the model does, in sentences. Each states a measurement, and claims no more than was measured."""

from collections import Counter

from seqlens.analysis.heads import FEW_AT_A_STEP, Head
from seqlens.core.sections import Finding
from seqlens.report.content import Content
from seqlens.report.text import count, head_name, length_range, metric_name, percent, score_text, visible

_FEW_EXAMPLES = 100
_LEAST_IN_LENGTH_GROUP = 30
_NOTABLE_POINTS = 10
_OFTEN_MISSING = 0.1
_MANY_THIN_STEPS = 1 / 3
_LARGE_ERROR = 1e-3
_DIFFUSE = 0.3
_SELDOM = 0.2
_ONE_WAY_RATIO = 4
_RELIANCE = {
    "positional": "come mostly from position",
    "lexical": "come mostly from which tokens are read",
    "contextual": "come mostly from context",
    "mixed": "mix position, tokens and context",
}


def findings(content: Content) -> list[Finding]:
    added = [finding for section in content.sections for finding in section.findings]
    found = [_quality(content), _movement(content), _reliance(content), *added, _length(content), _error(content)]
    return [finding for finding in found if finding is not None]


def cautions(content: Content) -> list[str]:
    """Reasons to trust the measurements less."""
    notes = []
    predictions = [outcome.prediction for outcome in content.outcomes]
    if unanswered := [prediction for prediction in predictions if not prediction.candidates]:
        reason = f" The first: {unanswered[0].problem}" if unanswered[0].problem else ""
        notes.append(f"{count(len(unanswered), 'input')} got no output.{reason}")
    if cut_off := sum(prediction.candidates[0].truncated for prediction in predictions if prediction.candidates):
        notes.append(f"{count(cut_off, 'output')} ran to the length limit.")
    if measured := [head for head in content.heads if head.terms.shares is not None]:
        notes += _doubts_about_shares(measured[0], content.traced or 0)
    if (error := max((head.terms.max_error or 0 for head in content.heads), default=0)) > _LARGE_ERROR:
        notes.append(f"Weights rebuilt from the terms differ from the model's by up to {error:.2g}.")
    return notes


def _doubts_about_shares(head: Head, examples: int) -> list[str]:
    if examples < _FEW_EXAMPLES:
        return [
            f"The shares rest on only {count(examples, 'example')}. With so few, the components are noisy and the "
            "share of context is overstated."
        ]
    doubts = []
    if (missing := missing_fractions(head)[0]) > _OFTEN_MISSING:
        doubts.append(
            f"{percent(missing)} of the tokens were missing from the examples that their components were fitted on. "
            "Their effect is counted as context; more examples would reduce this."
        )
    if head.thin_steps > _MANY_THIN_STEPS:
        doubts.append(
            f"Every output step weighs the same in a share, and {percent(head.thin_steps)} of the steps are reached "
            f"by fewer than {FEW_AT_A_STEP} examples. So a few long outputs sway the shares, usually towards context."
        )
    return doubts


def missing_fractions(head: Head) -> tuple[float, float]:
    """How often the token, and how often the position, was missing from the fit, over queries and keys."""
    queries, keys = head.missing_queries, head.missing_keys
    total = max(queries.total + keys.total, 1)
    return (queries.tokens + keys.tokens) / total, (queries.positions + keys.positions) / total


def _quality(content: Content) -> Finding:
    if content.evaluation is None:
        inputs = count(len(content.outcomes), "input")
        return Finding("Its outputs are not scored.", f"The {inputs} came without references.")
    scores, inputs = content.evaluation.scores, count(len(content.evaluation.inputs), "input")
    exact = score_text("accuracy", scores["accuracy"])
    if content.main_metric == "bleu":
        return Finding(
            f"It scores {scores['bleu']:.1f} BLEU on {inputs}.", f"{exact} of its outputs equal a reference."
        )
    edits = [len(outcome.edits) for outcome in content.outcomes if outcome.edits]
    detail = (
        f"Of the {count(len(edits), 'wrong output')}, {edits.count(1):,} "
        f"{'is' if edits.count(1) == 1 else 'are'} one {content.target_units[:-1]} away from a reference."
    )
    return Finding(f"It gets {exact} of {inputs} exactly right.", detail if edits else "No output differs.")


def _movement(content: Content) -> Finding | None:
    if content.traced is None:
        return None
    if not content.heads:
        if not content.traced:
            return Finding("Its attention was not measured.", "The model could trace none of these inputs.")
        return Finding("It has no attention over the source.", "So there are no maps or shares to show.")
    head = content.heads[content.clearest_head]
    habits = head.habits
    subject = "Its attention" if len(content.heads) == 1 else f"Its clearest head ({head_name(head)})"
    if head.label == "sink":
        weight, place = max((habits.on_first or 0.0, "first"), (habits.on_last or 0.0, "last"))
        return Finding(
            f"{subject} rests on the {place} source token.",
            f"That token takes {percent(weight)} of the weight on average, so the maps say little about alignment.",
        )
    if habits.forward is None or habits.backward is None or habits.focus is None:
        return None
    forward, backward = habits.forward, habits.backward
    more, less = max(forward, backward), min(forward, backward)
    if habits.focus < _DIFFUSE:
        movement = "is spread widely over the source"
    elif more + less < _SELDOM:
        movement = "seldom moves from one step to the next"
    elif more > _ONE_WAY_RATIO * less:
        direction = "from start to end" if forward > backward else "from end to start"
        movement = f"mostly runs {direction}" if more > 1 / 2 else f"moves {direction}, with many pauses"
    else:
        movement = "moves back and forth over the source"
    return Finding(
        f"{subject} {movement}.",
        f"The most attended source token moves on at {percent(forward)} of steps and back at {percent(backward)}. "
        f"It holds {percent(habits.focus)} of the weight on average.",
    )


def _reliance(content: Content) -> Finding | None:
    if not content.heads:
        return None
    head = content.heads[content.clearest_head]
    groups, agreement = head.groups, head.terms.agreement
    if groups is None or agreement is None:
        return Finding("Its attention scores were not split into terms.", head.note or "")
    split = (
        f"{percent(groups['position'])} position, {percent(groups['tokens'])} tokens "
        f"and {percent(groups['context'])} context"
    )
    alone = f"Position alone picks the same source token at {percent(agreement['position'])} of steps."
    if len(content.heads) == 1:
        if head.label not in _RELIANCE:
            return None
        return Finding(f"Its attention scores {_RELIANCE[head.label]}.", f"By size they are {split}. {alone}")
    labels = Counter(head.label or "unlabelled" for head in content.heads).most_common()
    if len(labels) == 1:
        headline = f"All {len(content.heads)} heads are labelled {labels[0][0]}."
    else:
        *first, last = (f"{number} {label}" for label, number in labels)
        headline = f"Its {len(content.heads)} heads: {', '.join(first)} and {last}."
    return Finding(headline, f"By size, the clearest head’s scores are {split}. {alone}")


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
    # Isolated, so that a right-to-left token does not reorder the sentence around it.
    expected, written = (f"“\u2068{visible(token or '')}\u2069”" for token in (error.reference, error.output))
    if error.output is None:
        action = f"leaving out {expected}"
    else:
        action = f"adding {written}" if error.reference is None else f"writing {written} for {expected}"
    edits = sum(len(outcome.edits) for outcome in content.outcomes if outcome.prediction.candidates)
    return Finding(f"Its commonest error is {action}.", f"That is {error.count:,} of {count(edits, 'edit')}.")
