"""The sentences about attention heads in the opening of a report."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from seqlens.analysis.heads.head import Head, strongest_sink
from seqlens.analysis.interventions.ablation import AblationResults
from seqlens.core.sections import Finding
from seqlens.report.content import HeadAnalysis
from seqlens.report.format import COUNTED, RELIANCE, SITE_NAMES, count, head_name, listed, percent, signed

_DIFFUSE_FOCUS = 0.3  # attention whose largest weight is below this counts as spread widely
_SELDOM_MOVES = 0.2  # a fraction of the steps
_ONE_WAY_RATIO = 4  # attention has a direction if it moves that way this many times as often as the other
_HARMLESS_CHANGES = 0.02  # an intervention that changes a smaller fraction of the model's choices is harmless
_SMALL_LOSS_CHANGE = 0.05  # a fraction of the model's own loss


def head_findings(analysis: HeadAnalysis) -> list[Finding]:
    """Say how the attention moves, what it relies on, what the ablations showed, and which heads are sinks."""
    heads = analysis.measurements.heads
    if not analysis.measurements.traced:
        return [Finding("Its attention was not measured.", "The model could trace none of these inputs.")]
    if not heads:
        return [Finding("It has no attention over the source.", "So there are no maps or shares to show.")]

    findings = [_movement(analysis), _reliance(analysis)]
    if analysis.ablations is not None:
        findings.append(_needed_terms(analysis.ablations))
        findings.append(_most_needed_head(analysis.ablations))
    findings.append(_sink_heads(heads))
    return [finding for finding in findings if finding is not None]


def _movement(analysis: HeadAnalysis) -> Finding | None:
    """Say how the attention of the clearest head moves over the source."""
    head = analysis.first_head
    patterns = head.patterns
    if head.site != "cross":
        return None
    if analysis.aligners or patterns.in_order is not None:
        return None  # the section on alignment says more

    subject = "Its attention"
    if len(analysis.measurements.heads) > 1:
        subject = f"Its clearest head ({head_name(head)})"
    if head.label == "sink":
        sink = strongest_sink(patterns)
        return Finding(
            f"{subject} rests on {sink.place}.",
            f"That is {percent(sink.weight)} of the weight on average, so the maps say little about alignment.",
        )
    if patterns.forward is None or patterns.backward is None or patterns.focus is None:
        return None
    return Finding(
        f"{subject} {_describe_movement(patterns.forward, patterns.backward, patterns.focus)}.",
        f"The most attended source token moves on at {percent(patterns.forward)} of steps and back at "
        f"{percent(patterns.backward)}. It holds {percent(patterns.focus)} of the weight on average.",
    )


def _describe_movement(forward: float, backward: float, focus: float) -> str:
    if focus < _DIFFUSE_FOCUS:
        return "is spread widely over the source"
    if forward + backward < _SELDOM_MOVES:
        return "seldom moves from one step to the next"
    if forward > _ONE_WAY_RATIO * backward:
        direction = "from start to end"
    elif backward > _ONE_WAY_RATIO * forward:
        direction = "from end to start"
    else:
        return "moves back and forth over the source"
    if max(forward, backward) > 1 / 2:
        return f"mostly runs {direction}"
    return f"moves {direction}, with many pauses"


def _reliance(analysis: HeadAnalysis) -> Finding | None:
    """Say whether position, tokens or context decide where the heads look."""
    head = analysis.first_head
    lead = head.terms.lead
    agreement = head.terms.agreement
    if agreement is None:
        return Finding("Its attention scores were not split into terms.", head.note or "")
    if len(analysis.measurements.heads) > 1:
        return _reliance_of_several(analysis.measurements.heads)
    if lead is None or head.label not in RELIANCE:
        return None
    parts = listed([f"{percent(part)} from {group}" for group, part in lead.items() if part > 0])
    if not head.softmax:
        return Finding(
            f"Its attention scores {RELIANCE[head.label]}.",
            f"The attended token’s lead is {parts}. The weights are no softmax of these scores, and may also depend on "
            "where it looked before and on what it wrote there.",
        )
    return Finding(
        f"Its choices of where to look {RELIANCE[head.label]}.",
        f"The attended token’s lead is {parts}. Position alone, counted {COUNTED[head.counting]}, picks the same "
        f"source token at {percent(agreement['position'])} of steps.",
    )


def _reliance_of_several(heads: Sequence[Head]) -> Finding:
    labels = Counter(head.label or "unlabelled" for head in heads)
    if len(labels) == 1:
        (only_label,) = labels
        headline = f"All {len(heads)} heads are labelled {only_label}."
    else:
        counts = [f"{number} {label}" for label, number in labels.most_common()]
        headline = f"Its {len(heads)} heads: {listed(counts)}."

    position_leads: dict[str, list[float]] = {}
    for head in heads:
        if head.terms.lead is not None:
            position_leads.setdefault(SITE_NAMES[head.site], []).append(head.terms.lead["position"])
    if not position_leads:
        return Finding(headline, "")
    parts = [f"{percent(max(fmean(leads), 0))} in {site}" for site, leads in position_leads.items()]
    return Finding(headline, f"On average, position’s part in where a head looks is {listed(parts)}.")


def _needed_terms(ablations: AblationResults) -> Finding | None:
    """Say which terms of its scores the cross-attention can do without."""
    cross_heads = {head for head in ablations.gradients if head.site == "cross"}
    effects = {
        (effect.intervention.action, effect.intervention.terms): effect
        for effect in ablations.effects
        if set(effect.heads) == cross_heads
    }
    position_only = effects.get(("keep", ("position",)))
    without_context = effects.get(("drop", ("context",)))
    if position_only is None or without_context is None:
        return None

    if position_only.choices_changed < _HARMLESS_CHANGES:
        headline = "Position alone is enough for its cross-attention."
    elif without_context.choices_changed < _HARMLESS_CHANGES:
        headline = "Position and tokens are enough for its cross-attention."
    else:
        headline = "Its cross-attention needs context."
    return Finding(
        headline,
        f"Left with position alone, the model changes {percent(position_only.choices_changed)} of its choices of the "
        f"next token; with the tokens too, {percent(without_context.choices_changed)}.",
    )


def _most_needed_head(ablations: AblationResults) -> Finding | None:
    """Name the head whose removal raises the loss most."""
    if len(ablations.gradients) < 2:
        return None
    tried = f"the {len(ablations.removals)} heads that were removed in turn"
    # A removal clearly raises the loss if the whole interval lies above zero.
    needed = {head: effect for head, effect in ablations.removals.items() if effect.loss_change_interval[0] > 0}
    if not needed:
        return Finding("No single head proved to be needed.", f"Of {tried}, none clearly raised the loss.")

    head = max(needed, key=lambda head: needed[head].loss_change)
    effect = needed[head]
    change = f"by {signed(effect.loss_change)} nats a token"
    if effect.loss_change < _SMALL_LOSS_CHANGE * ablations.loss:
        return Finding(
            "No single head matters much.",
            f"Of {tried}, it misses {head_name(head)} most: the loss moves {change}.",
        )
    return Finding(
        f"It misses {head_name(head)} most.",
        f"Of {tried}, this one moves the loss furthest: {change}. "
        f"Without it, {percent(effect.outputs_changed)} of the outputs change.",
    )


def _sink_heads(heads: Sequence[Head]) -> Finding | None:
    """Say how many heads rest on a fixed place, and how much of their weight goes there."""
    sinks = [strongest_sink(head.patterns) for head in heads if head.label == "sink"]
    if not sinks or len(heads) == 1:
        return None
    places = Counter(sink.place for sink in sinks)
    place_names = listed([place for place, _ in places.most_common()])
    verb = "rests" if len(sinks) == 1 else "rest"
    headline = f"{count(len(sinks), 'head')} {verb} on {place_names}."

    detail = f"That takes {percent(fmean(sink.weight for sink in sinks))} of the weight"
    value_norms = []
    weights_by_norm = []
    for sink in sinks:
        if sink.value_norm and sink.by_norm:
            value_norms.append(sink.value_norm)
            weights_by_norm.append(sink.by_norm)
    if value_norms:
        detail += (
            f", and makes {percent(fmean(weights_by_norm))} of what is passed on: the values there have "
            f"{percent(fmean(value_norms))} of the usual norm"
        )
    return Finding(headline, f"{detail}.")
