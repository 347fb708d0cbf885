"""How tokens, numbers and names are written for a reader."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from seqlens.analysis.heads.head import LABELS, Head, HeadId, resting_place
from seqlens.analysis.interventions.spec import Intervention
from seqlens.core.predictor import Units

# Name and meaning of each score.
METRICS = {
    "accuracy": ("Accuracy", "wholly right outputs"),
    "token_accuracy": ("Token accuracy", "positions that agree"),
    "edit_error": ("Edit error", "edits per token"),
    "bleu": ("BLEU", "word n-grams"),
    "chrf": ("chrF", "character n-grams"),
    "perplexity": ("Perplexity", "per target token"),
    "negative_elbo": ("Negative ELBO", "nats a text"),
    "reconstruction": ("Reconstruction", "nats a text"),
    "kl": ("KL divergence", "nats a text"),
    "importance_nll": ("Weighted NLL", "importance-weighted, nats a text"),
    "samples": ("Samples", "codes drawn for each text"),
    "active_units": ("Active units", "that vary with the text"),
}
SITE_NAMES = {"cross": "cross-attention", "encoder": "encoder self-attention", "decoder": "decoder self-attention"}
PERCENTAGES = frozenset({"accuracy", "token_accuracy", "edit_error"})
_WHITESPACE = {" ": "␣", "\t": "⇥", "\n": "↵"}
_INVISIBLE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zs", "Zl", "Zp"})
RELIANCE = {
    "positional": "come mostly from position",
    "lexical": "come mostly from which tokens are read",
    "contextual": "come mostly from context",
    "mixed": "mix position, tokens and context",
}
COUNTED = {"start": "from the start", "end": "from the end", "relative": "relative to the source’s length"}
_NOTABLE_WEIGHT = 0.3


def visible(token: str) -> str:
    """The token with a sign for whatever would show nothing, and a dotted circle to carry a lone combining mark."""
    if len(token) == 1 and (letter := _hangul_letter(token)):
        return letter
    shown = "".join(map(_visible_character, token))
    return "◌" + shown if shown and unicodedata.category(shown[0]).startswith("M") else shown or "∅"


def _hangul_letter(character: str) -> str | None:
    """Fonts draw a lone jamo tiny, where it would stand in its syllable. Show its letter, and a final as -ㄴ."""
    if not (jamo := re.fullmatch(r"HANGUL (CHO|JUNG|JONG)SEONG (.+)", unicodedata.name(character, ""))):
        return None
    try:
        return ("-" if jamo[1] == "JONG" else "") + unicodedata.lookup(f"HANGUL LETTER {jamo[2]}")
    except KeyError:  # an archaic jamo, which has no letter
        return None


def _visible_character(character: str) -> str:
    if character in _WHITESPACE:
        return _WHITESPACE[character]
    # The last two are not allowed in XML, so not in an SVG file.
    hidden = unicodedata.category(character) in _INVISIBLE_CATEGORIES or character in "\ufffe\uffff"
    return f"‹{ord(character):04X}›" if hidden else character


def percent(fraction: float) -> str:
    """Whole percent, which never rounds to "none" or "all" when that is untrue."""
    if 1e-6 < fraction < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 - 1e-6 else f"{fraction:.0%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def metric_name(metric: str) -> str:
    return METRICS[metric][0] if metric in METRICS else metric


def score_text(metric: str, value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if metric == "perplexity":
        return f"{value:,.2f}" if value < 1e5 else f"{value:.1e}"
    return f"{value:.1f}{'%' if metric in PERCENTAGES else ''}"


def length_range(group: Mapping[str, int | float]) -> str:
    shortest, longest = int(group["min_length"]), int(group["max_length"])
    return str(shortest) if shortest == longest else f"{shortest}–{longest}"


def head_name(head: Head | HeadId) -> str:
    return f"{head.site} layer {head.layer}, head {head.head}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(token: str) -> str:
    """A right-to-left token is isolated, so that it does not reorder the sentence around it."""
    runs_leftward = any(unicodedata.bidirectional(character) in ("R", "AL") for character in token)
    return f"“\u2068{visible(token)}\u2069”" if runs_leftward else f"“{visible(token)}”"


def signed(value: float, digits: int = 2) -> str:
    """With one digit more where it would otherwise look like none."""
    return f"{value:+.{digits + (abs(value) < 10 ** (1 - digits))}f}".replace("-", "−")


def source_text(source: str, units: Units) -> str:
    """A file's folder is no business of a page's readers."""
    return PurePath(source).name if units == "files" else source


def describe(head: Head) -> str:
    patterns, sentences = head.patterns, []
    if head.label in RELIANCE:
        sentences.append(f"Its choices {RELIANCE[head.label]}.")
    if (rest := resting_place(patterns)).weight > _NOTABLE_WEIGHT:
        by_norm = "" if rest.by_norm is None else f", or {percent(rest.by_norm)} when weighted by the values’ norms"
        sentences.append(f"{percent(rest.weight)} of its weight rests on {rest.place}{by_norm}.")
    neighbours = {
        "the token before": patterns.on_previous,
        "its own token": patterns.on_self,
        "the next token": patterns.on_next,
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
