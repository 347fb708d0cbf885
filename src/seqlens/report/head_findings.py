"""The sentences about attention heads in the opening of a report."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from seqlens.analysis.heads.head import Head, strongest_sink
from seqlens.analysis.heads.roles import ROLES
from seqlens.core.sections import Finding
from seqlens.core.wording import counted
from seqlens.report.ablation_findings import ablation_findings, describe_test, describe_verdicts
from seqlens.report.content import HeadAnalysis
from seqlens.report.format import COUNTED, RELIANCE, SITE_NAMES, head_name, listed, percent

_DIFFUSE_FOCUS = 0.3  # attention whose largest weight is below this counts as spread widely
_SELDOM_MOVES = 0.2  # a fraction of the steps
_ONE_WAY_RATIO = 4  # attention has a direction if it moves that way this many times as often as the other


def head_findings(analysis: HeadAnalysis) -> list[Finding]:
    """Say how the attention moves, what it relies on, what the ablations showed, and which heads are sinks."""
    heads = analysis.measurements.heads
    if not analysis.measurements.traced:
        return [Finding("Its attention was not measured.", "The model could trace none of these inputs.")]
    if not heads:
        return [Finding("It has no attention over the source.", "So there are no maps or shares to show.")]

    findings = [_movement(analysis), _reliance(analysis), _named_heads(heads)]
    if analysis.ablations is not None:
        findings += ablation_findings(analysis.ablations)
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
    if all(each.terms.agreement is None for each in analysis.measurements.heads):
        return Finding("Its attention scores were not split into terms.", head.note or "")
    if len(analysis.measurements.heads) > 1:
        return _reliance_of_several(analysis)
    if lead is None or agreement is None or head.label not in RELIANCE:
        return None
    parts = listed([f"{percent(part)} from {group}" for group, part in lead.items()])
    if analysis.ablations is not None and analysis.verdict(head) == "refuted":
        return Finding(
            f"Its head is labelled {head.label}, but an intervention refutes that.",
            f"The attended token’s lead is {parts}. {describe_test(analysis.ablations, head.label)}",
        )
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


def _reliance_of_several(analysis: HeadAnalysis) -> Finding:
    heads = analysis.measurements.heads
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
    sentences = [describe_verdicts(analysis.ablations, heads)]
    if position_leads:
        parts = [f"{percent(fmean(leads))} in {site}" for site, leads in position_leads.items()]
        sentences.append(f"On average, position’s part in where a head looks is {listed(parts)}.")
    return Finding(headline, " ".join(filter(None, sentences)))


def _named_heads(heads: Sequence[Head]) -> Finding | None:
    """Count the heads of each role, and name the clearest."""
    counts = []
    clearest = []
    for role in ROLES:
        scores = {head.id: head.role_scores[role] for head in heads if head.role == role and head.role_scores}
        if scores:
            counts.append(counted(len(scores), f"{role} head"))
            clearest.append(head_name(max(scores, key=lambda head: scores[head])))
    if not counts:
        return None
    verb = "is" if len(clearest) == 1 else "are, in that order,"
    return Finding(f"It has {listed(counts)}.", f"The clearest {verb} {'; '.join(clearest)}.")


def _sink_heads(heads: Sequence[Head]) -> Finding | None:
    """Say how many heads rest on a fixed place, and how much of their weight goes there."""
    sinks = [strongest_sink(head.patterns) for head in heads if head.label == "sink"]
    if not sinks or len(heads) == 1:
        return None
    places = Counter(sink.place for sink in sinks)
    place_names = listed([place for place, _ in places.most_common()])
    verb = "rests" if len(sinks) == 1 else "rest"
    headline = f"{counted(len(sinks), 'head')} {verb} on {place_names}."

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
