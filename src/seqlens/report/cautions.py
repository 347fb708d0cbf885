"""The warnings under a report's findings: what was left out, and which measurements deserve doubt."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from seqlens.analysis.heads.head import Head
from seqlens.analysis.heads.measure import FEW_EXAMPLES
from seqlens.core.wording import counted
from seqlens.report.content import Content
from seqlens.report.format import percent

_MIN_EXAMPLES_FOR_SHARES = 100
_MIN_EXAMPLES_FOR_RANKING = 30
_MAX_UNFITTED = 0.2
_MAX_TIED_TO_POSITION = 0.5
_MAX_THIN_STEPS = 1 / 3
_MAX_REBUILD_ERROR = 1e-3


class MissingFractions(NamedTuple):
    """The fractions of a head's queries and keys whose token, or whose position, was missing from the fit."""

    tokens: float
    positions: float


def report_cautions(content: Content) -> list[str]:
    """Return a sentence or two for each thing that the reader of this report should beware of."""
    cautions = []
    if content.evaluation is not None:
        cautions += content.evaluation.cautions
    cautions += _about_outputs(content)

    analysis = content.analysis
    if analysis is not None and analysis.left_out:
        left_out = counted(analysis.left_out, "example")
        cautions.append(f"{left_out} could not be traced. The first is on {analysis.first_left_out}.")

    measured_heads = [head for head in content.heads if head.terms.unfitted is not None]
    if measured_heads:
        cautions += _about_components(measured_heads, content.traced)
        cautions += _about_templates(content)

    cautions += _about_ablations(content)

    max_error = max((head.terms.max_error or 0 for head in content.heads), default=0)
    if max_error > _MAX_REBUILD_ERROR:
        cautions.append(f"Weights rebuilt from the terms differ from the model's by up to {max_error:.2g}.")
    return cautions


def missing_fractions(head: Head) -> MissingFractions:
    queries = head.missing_queries
    keys = head.missing_keys
    total = max(queries.total + keys.total, 1)
    return MissingFractions(
        tokens=(queries.tokens + keys.tokens) / total,
        positions=(queries.positions + keys.positions) / total,
    )


def _about_outputs(content: Content) -> list[str]:
    cautions = []
    predictions = [outcome.prediction for outcome in content.outcomes]

    unanswered = [prediction for prediction in predictions if not prediction.candidates]
    if unanswered:
        caution = f"{counted(len(unanswered), 'input')} got no output."
        if unanswered[0].problem:
            caution += f" The first: {unanswered[0].problem}"
        cautions.append(caution)

    truncated = sum(prediction.candidates[0].truncated for prediction in predictions if prediction.candidates)
    if truncated:
        cautions.append(f"{counted(truncated, 'output')} ran to the length limit.")
    return cautions


def _about_ablations(content: Content) -> list[str]:
    if content.ablations is None or content.ablations.baseline.examples >= _MIN_EXAMPLES_FOR_RANKING:
        return []
    examples = counted(content.ablations.baseline.examples, "example")
    return [
        f"The ranking of the heads and the interventions rest on only {examples}. "
        "With others, the order and the effects may differ widely."
    ]


def _about_templates(content: Content) -> list[str]:
    if content.analysis is None or content.source_units == "files":
        return []
    tied = content.analysis.measurements.tied_to_position
    if tied <= _MAX_TIED_TO_POSITION:
        return []
    return [
        f"The inputs look like a few templates: {percent(tied)} of their tokens usually stand at the same position. "
        "Position, tokens and context can then stand in for each other, so the labels hold only for these templates. "
        "To learn what a head does in general, measure it on varied inputs."
    ]


def _about_components(heads: Sequence[Head], examples: int) -> list[str]:
    cautions = []
    if examples < _MIN_EXAMPLES_FOR_SHARES:
        cautions.append(
            f"The shares and the labels rest on only {counted(examples, 'example')}. With so few, the components are "
            "noisy and the share of context is overstated."
        )
    unfitted = fmean(head.terms.unfitted or 0 for head in heads)
    if unfitted > _MAX_UNFITTED:
        cautions.append(
            f"{percent(unfitted)} of the attention joins tokens or positions that were missing from the examples that "
            "their components were fitted on. The leads and the shares leave it out, so they speak for the commoner "
            "tokens. More examples would reduce this."
        )
    head = heads[0]
    if examples >= _MIN_EXAMPLES_FOR_SHARES and head.terms.shares is not None and head.thin_steps > _MAX_THIN_STEPS:
        cautions.append(
            f"Every output step weighs the same in a share, and {percent(head.thin_steps)} of the steps are reached "
            f"by fewer than {FEW_EXAMPLES} examples. So a few long outputs sway the shares, usually towards context."
        )
    return cautions
