"""What the model does, in sentences. Each states a measurement, and claims no more than was measured."""

from collections import Counter
from statistics import fmean

from seqlens.analysis.heads.head import Head, resting_place
from seqlens.analysis.heads.measure import FEW_AT_A_STEP
from seqlens.analysis.interventions.ablation import AblationResults
from seqlens.core.sections import Finding
from seqlens.report.content import Content, HeadAnalysis
from seqlens.report.format import (
    COUNTED,
    RELIANCE,
    SITE_NAMES,
    count,
    head_name,
    length_range,
    listed,
    metric_name,
    percent,
    quoted,
    score_text,
    signed,
)

_DIFFUSE = 0.3
_SELDOM = 0.2
_ONE_WAY_RATIO = 4
_FEW_CHOICES = 0.02  # an intervention that changes fewer of the model's choices counts as harmless
_LITTLE_LOSS = 0.05  # of the model's own loss
_LEAST_IN_LENGTH_GROUP = 30
_NOTABLE_POINTS = 10
_FEW_EXAMPLES = 100
_OFTEN_MISSING = 0.1
_MANY_THIN_STEPS = 1 / 3
_LARGE_ERROR = 1e-3


def head_findings(study: HeadAnalysis) -> list[Finding]:
    if not study.measurements.traced:
        return [Finding("Its attention was not measured.", "The model could trace none of these inputs.")]
    if not study.measurements.heads:
        return [Finding("It has no attention over the source.", "So there are no maps or shares to show.")]
    proved = [] if study.ablations is None else [_needs(study.ablations), _most_needed(study.ablations)]
    return [finding for finding in (_movement(study), _reliance(study), *proved, _sinks(study)) if finding]


def _movement(study: HeadAnalysis) -> Finding | None:
    head, patterns = study.first_head, study.first_head.patterns
    if study.aligners or patterns.in_order is not None or head.site != "cross":
        return None  # a section on alignment says more
    subject = "Its attention" if len(study.measurements.heads) == 1 else f"Its clearest head ({head_name(head)})"
    if head.label == "sink":
        place, weight, *_ = resting_place(patterns)
        return Finding(
            f"{subject} rests on {place}.",
            f"That is {percent(weight)} of the weight on average, so the maps say little about alignment.",
        )
    if patterns.forward is None or patterns.backward is None or patterns.focus is None:
        return None
    forward, backward = patterns.forward, patterns.backward
    more, less = max(forward, backward), min(forward, backward)
    if patterns.focus < _DIFFUSE:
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
        f"It holds {percent(patterns.focus)} of the weight on average.",
    )


def _reliance(study: HeadAnalysis) -> Finding | None:
    head, heads = study.first_head, study.measurements.heads
    lead, agreement = head.terms.lead, head.terms.agreement
    if agreement is None:
        return Finding("Its attention scores were not split into terms.", head.note or "")
    if len(heads) == 1:
        if lead is None or head.label not in RELIANCE:
            return None
        split = listed([f"{percent(part)} from {group}" for group, part in lead.items() if part > 0])
        alone = f"Position alone, counted {COUNTED[head.counting]}, picks the same source token"
        detail = f"The attended token’s lead is {split}. {alone} at {percent(agreement['position'])} of steps."
        return Finding(f"Its choices of where to look {RELIANCE[head.label]}.", detail)
    labels = Counter(each.label or "unlabelled" for each in heads).most_common()
    if len(labels) == 1:
        headline = f"All {len(heads)} heads are labelled {labels[0][0]}."
    else:
        headline = f"Its {len(heads)} heads: {listed([f'{number} {label}' for label, number in labels])}."
    by_site: dict[str, list[float]] = {}
    for each in heads:
        if each.terms.lead is not None:
            by_site.setdefault(SITE_NAMES[each.site], []).append(each.terms.lead["position"])
    parts = listed([f"{percent(max(fmean(position), 0))} in {site}" for site, position in by_site.items()])
    return Finding(headline, f"On average, position’s part in where a head looks is {parts}." if parts else "")


def _needs(ablations: AblationResults) -> Finding | None:
    """What cross-attention can do without."""
    cross = {head for head in ablations.gradients if head.site == "cross"}
    on_cross = (each for each in ablations.effects if set(each.heads) == cross)
    by_heads = {(each.intervention.action, each.intervention.terms): each for each in on_cross}
    position, tokens = by_heads.get(("keep", ("position",))), by_heads.get(("drop", ("context",)))
    if position is None or tokens is None:
        return None
    if position.choices_changed < _FEW_CHOICES:
        headline = "Position alone is enough for its cross-attention."
    elif tokens.choices_changed < _FEW_CHOICES:
        headline = "Position and tokens are enough for its cross-attention."
    else:
        headline = "Its cross-attention needs context."
    return Finding(
        headline,
        f"Left with position alone, the model changes {percent(position.choices_changed)} of its choices of the next "
        f"token; with the tokens too, {percent(tokens.choices_changed)}.",
    )


def _most_needed(ablations: AblationResults) -> Finding | None:
    if len(ablations.gradients) < 2:
        return None
    tried = f"the {len(ablations.removals)} heads that were removed in turn"
    if not (clear := [item for item in ablations.removals.items() if item[1].loss_change_interval[0] > 0]):
        return Finding("No single head proved to be needed.", f"Of {tried}, none clearly raised the loss.")
    head, effect = max(clear, key=lambda item: item[1].loss_change)
    moved = f"by {signed(effect.loss_change)} nats a token"
    if effect.loss_change < _LITTLE_LOSS * ablations.loss:
        return Finding(
            "No single head matters much.",
            f"Of {tried}, it misses {head_name(head)} most: the loss moves {moved}.",
        )
    return Finding(
        f"It misses {head_name(head)} most.",
        f"Of {tried}, this one moves the loss furthest: {moved}. "
        f"Without it, {percent(effect.outputs_changed)} of the outputs change.",
    )


def _sinks(study: HeadAnalysis) -> Finding | None:
    rests = [resting_place(head.patterns) for head in study.measurements.heads if head.label == "sink"]
    if not rests or len(study.measurements.heads) == 1:
        return None
    places = listed([place for place, _ in Counter(rest.place for rest in rests).most_common()])
    headline = f"{count(len(rests), 'head')} {'rests' if len(rests) == 1 else 'rest'} on {places}."
    detail = f"That takes {percent(fmean(rest.weight for rest in rests))} of the weight"
    if weighed := [(rest.value_norm, rest.by_norm) for rest in rests if rest.value_norm and rest.by_norm]:
        norm, passed = (percent(fmean(column)) for column in zip(*weighed, strict=True))
        detail += f", and makes {passed} of what is passed on: the values there have {norm} of the usual norm"
    return Finding(headline, f"{detail}.")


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


def cautions(content: Content) -> list[str]:
    notes = []
    predictions = [outcome.prediction for outcome in content.outcomes]
    if unanswered := [prediction for prediction in predictions if not prediction.candidates]:
        reason = f" The first: {unanswered[0].problem}" if unanswered[0].problem else ""
        notes.append(f"{count(len(unanswered), 'input')} got no output.{reason}")
    if cut_off := sum(prediction.candidates[0].truncated for prediction in predictions if prediction.candidates):
        notes.append(f"{count(cut_off, 'output')} ran to the length limit.")
    if (study := content.study) is not None and study.left_out:
        notes.append(f"{count(study.left_out, 'example')} could not be traced. The first is on {study.first_left_out}.")
    if measured := [head for head in content.heads if head.terms.shares is not None]:
        notes += _doubts_about_shares(measured[0], content.traced)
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
