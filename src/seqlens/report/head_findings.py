"""What the heads do and what the model needs them for, in sentences."""

from collections import Counter
from statistics import fmean

from seqlens.analysis.heads.head import resting_place
from seqlens.analysis.interventions.ablation import Proof
from seqlens.core.sections import Finding
from seqlens.report.content import Study
from seqlens.report.descriptions import COUNTED, RELIANCE
from seqlens.report.text import SITE_NAMES, count, head_name, listed, percent, signed

_DIFFUSE = 0.3
_SELDOM = 0.2
_ONE_WAY_RATIO = 4
_FEW_CHOICES = 0.02  # an intervention that changes fewer of the model's choices counts as harmless
_LITTLE_LOSS = 0.05  # of the model's own loss


def head_findings(study: Study) -> list[Finding]:
    if not study.census.traced:
        return [Finding("Its attention was not measured.", "The model could trace none of these inputs.")]
    if not study.census.heads:
        return [Finding("It has no attention over the source.", "So there are no maps or shares to show.")]
    proved = [] if study.proof is None else [_needs(study.proof), _most_needed(study.proof)]
    return [finding for finding in (_movement(study), _reliance(study), *proved, _sinks(study)) if finding]


def _movement(study: Study) -> Finding | None:
    head, habits = study.first_head, study.first_head.habits
    if study.aligners or habits.in_order is not None or head.site != "cross":
        return None  # a section on alignment says more
    subject = "Its attention" if len(study.census.heads) == 1 else f"Its clearest head ({head_name(head)})"
    if head.label == "sink":
        place, weight, *_ = resting_place(habits)
        return Finding(
            f"{subject} rests on {place}.",
            f"That is {percent(weight)} of the weight on average, so the maps say little about alignment.",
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


def _reliance(study: Study) -> Finding | None:
    head, heads = study.first_head, study.census.heads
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


def _needs(proof: Proof) -> Finding | None:
    """What cross-attention can do without."""
    cross = {head for head in proof.gradients if head.site == "cross"}
    on_cross = (each for each in proof.effects if set(each.heads) == cross)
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


def _most_needed(proof: Proof) -> Finding | None:
    if len(proof.gradients) < 2:
        return None
    tried = f"the {len(proof.removals)} heads that were removed in turn"
    if not (clear := [item for item in proof.removals.items() if item[1].loss_change_interval[0] > 0]):
        return Finding("No single head proved to be needed.", f"Of {tried}, none clearly raised the loss.")
    head, effect = max(clear, key=lambda item: item[1].loss_change)
    moved = f"by {signed(effect.loss_change)} nats a token"
    if effect.loss_change < _LITTLE_LOSS * proof.loss:
        return Finding(
            "No single head matters much.",
            f"Of {tried}, it misses {head_name(head)} most: the loss moves {moved}.",
        )
    return Finding(
        f"It misses {head_name(head)} most.",
        f"Of {tried}, this one moves the loss furthest: {moved}. "
        f"Without it, {percent(effect.outputs_changed)} of the outputs change.",
    )


def _sinks(study: Study) -> Finding | None:
    rests = [resting_place(head.habits) for head in study.census.heads if head.label == "sink"]
    if not rests or len(study.census.heads) == 1:
        return None
    places = listed([place for place, _ in Counter(rest.place for rest in rests).most_common()])
    headline = f"{count(len(rests), 'head')} {'rests' if len(rests) == 1 else 'rest'} on {places}."
    detail = f"That takes {percent(fmean(rest.weight for rest in rests))} of the weight"
    if weighed := [(rest.value_norm, rest.by_norm) for rest in rests if rest.value_norm and rest.by_norm]:
        norm, passed = (percent(fmean(column)) for column in zip(*weighed, strict=True))
        detail += f", and makes {passed} of what is passed on: the values there have {norm} of the usual norm"
    return Finding(headline, f"{detail}.")
