"""Writes tokens, numbers and names for a reader. The templates in assets/ see this module as `text`."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from pathlib import PurePath

from seqlens.analysis.heads.head import LABELS, Head, HeadId, strongest_sink
from seqlens.analysis.heads.roles import ROLES
from seqlens.analysis.interventions.effects import Effect
from seqlens.analysis.interventions.spec import Intervention
from seqlens.core.predictor import Units
from seqlens.report.signs import marked_text as marked_text
from seqlens.report.signs import quoted as quoted
from seqlens.report.signs import visible as visible

# The name of each score, and a few words on what it means.
METRICS = {
    "accuracy": ("Accuracy", "wholly right outputs"),
    "row_accuracy": ("Row accuracy", "rows with their own target"),
    "token_accuracy": ("Token accuracy", "positions that agree"),
    "edit_error": ("Edit error", "edits per token"),
    "bleu": ("BLEU", "token n-grams"),
    "chrf": ("chrF", "character n-grams"),
    "perplexity": ("Perplexity", "per target token"),
    "negative_elbo": ("Negative ELBO", "nats a text"),
    "reconstruction": ("Reconstruction", "nats a text"),
    "kl": ("KL divergence", "nats a text"),
    "importance_nll": ("Weighted NLL", "importance-weighted, nats a text"),
    "samples": ("Samples", "codes drawn for each text"),
    "active_units": ("Active units", "that vary with the text"),
}
PERCENTAGES = frozenset({"accuracy", "row_accuracy", "token_accuracy", "edit_error"})
SITE_NAMES = {"cross": "cross-attention", "encoder": "encoder self-attention", "decoder": "decoder self-attention"}
# For each label of a head, the end of a sentence that begins "Its choices".
RELIANCE = {
    "positional": "come mostly from position",
    "lexical": "come mostly from which tokens are read",
    "contextual": "come mostly from context",
    "mixed": "mix position, tokens and context",
}
# For each role, the end of a sentence that begins "On random words said twice, it attends to".
ROLE_TARGETS = {
    "previous-token": "the token before",
    "duplicate-token": "the other copy of its own token",
    "induction": "what followed the other copy of its own token",
}
# For each way of counting positions, the words that follow "counted".
COUNTED = {"start": "from the start", "end": "from the end", "relative": "relative to the source’s length"}

_ROUNDING_ERROR = 1e-6
_HALF_A_PERCENT = 0.005
_HUGE_PERPLEXITY = 1e5
_NOTABLE_WEIGHT = 0.3


def source_text(source: str, units: Units) -> str:
    """Return a source as a page shows it. A file goes by its name, since its folder is private to the user."""
    if units == "files":
        return PurePath(source).name
    return source


# These three round a half away from zero, as assets/common.js does, so that a page writes one number one way.


def percent(fraction: float) -> str:
    """Write a fraction in whole percent, without rounding to 0% or 100% when that would be untrue."""
    if _ROUNDING_ERROR < fraction < _HALF_A_PERCENT:
        return "<1%"
    if 1 - _HALF_A_PERCENT <= fraction < 1 - _ROUNDING_ERROR:
        return ">99%"
    points = math.floor(100 * abs(fraction) + 1 / 2)
    sign = "−" if fraction < 0 and points else ""
    return f"{sign}{points}%"


def fixed(value: float, digits: int) -> str:
    """Write a number that is not negative with so many digits after the point."""
    if not math.isfinite(value):
        return str(value)
    return str(Decimal(value).quantize(Decimal(1).scaleb(-digits), ROUND_HALF_UP))


def signed(value: float, digits: int = 2) -> str:
    """Write a number with its sign. A small one gets one digit more, since it might otherwise look like zero."""
    if abs(value) < 10 ** (1 - digits):
        digits += 1
    magnitude = fixed(abs(value), digits)
    if float(magnitude) == 0:
        return magnitude
    return ("−" if value < 0 else "+") + magnitude


def listed(items: Sequence[str]) -> str:
    """Join items as in "a, b and c"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def metric_name(metric: str) -> str:
    if metric not in METRICS:
        return metric
    name, _ = METRICS[metric]
    return name


def score_text(metric: str, value: float) -> str:
    """Write a score with the digits and the unit that suit its metric."""
    if isinstance(value, int):
        return f"{value:,}"
    if metric == "perplexity":
        if value < _HUGE_PERPLEXITY:
            return f"{value:,.2f}"
        return f"{value:.1e}"
    if metric in PERCENTAGES:
        return f"{value:.1f}%"
    return f"{value:.1f}"


def length_range(group: Mapping[str, int | float]) -> str:
    """Write the source lengths of one group of `Evaluation.by_length`, as in "5–9"."""
    shortest = int(group["min_length"])
    longest = int(group["max_length"])
    if shortest == longest:
        return str(shortest)
    return f"{shortest}–{longest}"


def head_name(head: Head | HeadId) -> str:
    return f"{head.site} layer {head.layer}, head {head.head}"


def interval_text(effect: Effect) -> str:
    """Write an effect's change of the loss with its interval, as in "+0.12 nats a token (+0.08 to +0.17)"."""
    low, high = effect.loss_change_interval
    return f"{signed(effect.loss_change)} nats a token ({signed(low)} to {signed(high)})"


def describe_head(head: Head) -> str:
    """Say in a few sentences what a head relies on and where its weight goes."""
    patterns = head.patterns
    sentences = []
    if head.label in RELIANCE:
        subject = "choices" if head.softmax else "scores"
        sentences.append(f"Its {subject} {RELIANCE[head.label]}.")

    if head.role is not None and head.role_scores is not None:
        score = percent(head.role_scores[head.role])
        sentences.append(
            f"On random words said twice, it attends to {ROLE_TARGETS[head.role]}, with a score of {score}."
        )

    sink = strongest_sink(patterns)
    if sink.weight > _NOTABLE_WEIGHT:
        sentence = f"{percent(sink.weight)} of its weight rests on {sink.place}"
        if sink.by_norm is not None:
            sentence += f", or {percent(sink.by_norm)} when weighted by the values’ norms"
        sentences.append(f"{sentence}.")

    weight_on = {
        "the token before": patterns.on_previous or 0,
        "its own token": patterns.on_self or 0,
        "the next token": patterns.on_next or 0,
    }
    neighbour = max(weight_on, key=lambda name: weight_on[name])
    if weight_on[neighbour] > _NOTABLE_WEIGHT:
        sentences.append(f"A query gives {percent(weight_on[neighbour])} of its weight to {neighbour}.")

    if head.counting != "start":
        sentences.append(f"Position fits it best when counted {COUNTED[head.counting]}.")
    if not sentences:
        return head.note or ""
    return " ".join(sentences)


def intervention_name(intervention: Intervention) -> str:
    """Write an intervention in words, as in "Keep only position in cross layer 2"."""
    place = "; ".join(map(_place_name, intervention.places))
    if intervention.action == "mean":
        return f"Use the mean output of {place}"
    if intervention.action == "remove":
        return f"Remove {place}"
    terms = listed([term.replace(".", "·") for term in intervention.terms])
    if intervention.action == "keep":
        return f"Keep only {terms} in {place}"
    return f"Drop {terms} in {place}"


def _place_name(where: str) -> str:
    if where in LABELS or where in ROLES:
        return f"the {where} heads"
    site, *numbers = where.split(".")
    if not numbers:
        return SITE_NAMES.get(site, "all heads")
    name = f"{site} layer {int(numbers[0])}"
    if len(numbers) > 1:
        name += f", head {int(numbers[1])}"
    return name
