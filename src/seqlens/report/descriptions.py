"""Single heads and interventions, in words."""

from seqlens.analysis.heads.head import LABELS, Head, resting_place
from seqlens.analysis.interventions.spec import Intervention
from seqlens.report.text import SITE_NAMES, listed, percent

RELIANCE = {
    "positional": "come mostly from position",
    "lexical": "come mostly from which tokens are read",
    "contextual": "come mostly from context",
    "mixed": "mix position, tokens and context",
}
COUNTED = {"start": "from the start", "end": "from the end", "relative": "relative to the source’s length"}
_NOTABLE_WEIGHT = 0.3


def describe(head: Head) -> str:
    habits, sentences = head.habits, []
    if head.label in RELIANCE:
        sentences.append(f"Its choices {RELIANCE[head.label]}.")
    if (rest := resting_place(habits)).weight > _NOTABLE_WEIGHT:
        by_norm = "" if rest.by_norm is None else f", or {percent(rest.by_norm)} when weighted by the values’ norms"
        sentences.append(f"{percent(rest.weight)} of its weight rests on {rest.place}{by_norm}.")
    neighbours = {
        "the token before": habits.on_previous,
        "its own token": habits.on_self,
        "the next token": habits.on_next,
    }
    nearest = max(neighbours, key=lambda name: neighbours[name] or 0)
    if (weight := neighbours[nearest] or 0) > _NOTABLE_WEIGHT:
        sentences.append(f"A query gives {percent(weight)} of its weight to {nearest}.")
    if head.counting != "start":
        sentences.append(f"Position fits it best when counted {COUNTED[head.counting]}.")
    return " ".join(sentences or [head.note or ""])


def intervention_name(intervention: Intervention) -> str:
    place = _place_name(intervention.where)
    if intervention.action == "remove":
        return f"Remove {place}"
    terms = listed([term.replace(".", "·") for term in intervention.terms])
    return f"{'Keep only' if intervention.action == 'keep' else 'Drop'} {terms} in {place}"


def _place_name(where: str) -> str:
    if where in LABELS:
        return f"the {where} heads"
    site, *numbers = where.split(".")
    if not numbers:
        return SITE_NAMES.get(site, "all heads")
    return f"{site} " + ", ".join(
        f"{part} {int(number)}" for part, number in zip(("layer", "head"), numbers, strict=False)
    )
