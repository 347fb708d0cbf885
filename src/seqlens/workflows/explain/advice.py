"""Measuring a network's outputs for the advice in its report."""

from collections.abc import Sequence
from dataclasses import replace

from seqlens.core.predictor import Predictor
from seqlens.core.training_record import TrainingRecord
from seqlens.inference.predictor import NeuralPredictor
from seqlens.report.advice import Advice, Measured, advise
from seqlens.report.outcomes import Outcome


def find_advice(model: Predictor, record: TrainingRecord | None, outcomes: Sequence[Outcome]) -> list[Advice]:
    """Return what would help a network that seqlens trained, going by those of its outputs that have references."""
    if record is None or not isinstance(model, NeuralPredictor):
        return []
    scored = [outcome for outcome in outcomes if outcome.references and outcome.prediction.candidates]
    return advise(record, [_measure(model, outcome) for outcome in scored])


def _measure(model: NeuralPredictor, outcome: Outcome) -> Measured:
    pair = replace(outcome.example, target=outcome.reference)
    source_tokens, target_tokens = model.lengths(pair)
    in_source = len(model.unknown(replace(pair, target=None)))
    unwritable = model.unknown(pair)[in_source:]
    return Measured(
        outcome,
        source_tokens,
        target_tokens,
        beyond_limit=target_tokens + 1 - model.config.limit(source_tokens + 1),
        needs_copying=any(token in outcome.prediction.source_tokens for token in unwritable),
    )
