"""An output as the page shows it: its tokens, its rivals, and how it differs from another."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from seqlens.core.examples import Prediction
from seqlens.core.predictor import Units
from seqlens.core.unicode import unicode_pattern
from seqlens.live.attention import Attention
from seqlens.report.signs import visible

_MAX_CANDIDATES = 10
_MAX_COMPARED = 2000  # pieces of a text. Comparing takes time with the square of their number

_WORD = re.compile(r"\s*\S+|\s+")
_LETTER = r"[\s\S][\p{M}]*"  # a mark that is parted from its letter would be drawn on its own


def token_rows(
    labels: Sequence[str], probabilities: Sequence[float], attention: Attention | None
) -> list[dict[str, Any]]:
    """Return each token with its probability, and the share of that which came from copying if it is known."""
    shown = list(map(visible, labels))
    copied: Sequence[float | None] = [None] * len(shown)
    if attention is not None and attention.copied is not None and attention.follows(shown):
        copied = attention.copied
    rows = zip(shown, probabilities, copied, strict=False)
    return [{"label": label, "probability": probability, "copied": share} for label, probability, share in rows]


def candidate_rows(prediction: Prediction, units: Units) -> list[dict[str, Any]]:
    """Return the candidates from the best to the worst, each marked where it differs from the best."""
    return [
        {
            "spans": _spans(candidate.text, prediction.text, units),
            "logProb": candidate.log_prob,
            "score": candidate.score,
        }
        for candidate in prediction.candidates[:_MAX_CANDIDATES]
    ]


def change_of(before: Prediction, after: Prediction, units: Units) -> dict[str, Any] | None:
    """Return how an output with some heads knocked out differs from that of the whole model."""
    if not before.candidates:
        return None
    return {
        "isSame": before.text == after.text,
        "before": _spans(before.text, after.text, units),
        "after": _spans(after.text, before.text, units),
        "logProbs": [before.candidates[0].log_prob, after.candidates[0].log_prob],
        "wasRemembered": "remembered" in before.evidence,
    }


def _spans(text: str, other: str, units: Units) -> list[list[str | bool]]:
    """Cut a text into spans, each with whether it differs. An empty one stands where only the other has text."""
    pieces = _pieces(text, units)
    others = _pieces(other, units)
    if max(len(pieces), len(others)) > _MAX_COMPARED:
        return [[text, False]]
    matcher = SequenceMatcher(None, list(map(_key, pieces)), list(map(_key, others)), autojunk=False)
    spans: list[list[str | bool]] = []
    for kind, start, end, _, _ in matcher.get_opcodes():
        span = "".join(pieces[start:end])
        if kind == "equal":
            spans.append([span, False])
            continue
        if span[:1].isspace() and span.strip():  # the space before a word stays outside its mark
            spans.append([span[0], False])
            span = span[1:]
        spans.append([span, True])
    return spans


def _key(piece: str) -> str:
    """Return what a piece is compared by. A word is the same with and without the space before it."""
    return piece.lstrip() or piece


def _pieces(text: str, units: Units) -> list[str]:
    if units == "labels":
        return [text]
    if units == "characters":
        return unicode_pattern(_LETTER).findall(text)
    return _WORD.findall(text)
