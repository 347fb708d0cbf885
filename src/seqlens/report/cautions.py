"""Reasons to trust the measurements less."""

from seqlens.analysis.heads.head import Head
from seqlens.analysis.heads.measure import FEW_AT_A_STEP
from seqlens.report.content import Content
from seqlens.report.text import count, percent

_FEW_EXAMPLES = 100
_OFTEN_MISSING = 0.1
_MANY_THIN_STEPS = 1 / 3
_LARGE_ERROR = 1e-3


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
