"""Whether some of a model's pairs look wrong."""

from collections.abc import Sequence
from statistics import fmean, median

from seqlens.core.training_record import TrainingRecord
from seqlens.core.wording import counted
from seqlens.report.advice.base import MIN_CASES, Advice, audit_command
from seqlens.report.advice.budget import describe_losses, loss_ratio
from seqlens.report.outcomes import Outcome

# Of `Outcome.unlikeness`:
_FAR_OFF = 0.7
_GOOD_MEDIAN = 0.35

_MIN_FAR_OFF_SHARE = 0.01  # of the outputs
_MOSTLY_RIGHT = 0.75
_MIN_TOKENS = 3
_NOISIER_TRAINING = 1.5  # a `loss_ratio`
_MIN_LOSS_GAP = 0.1  # nats


def for_noise(record: TrainingRecord, outcomes: Sequence[Outcome]) -> Advice | None:
    """Suspect the data if sure outputs of a good model are far from their references, or training fits worst."""
    headline = "Some pairs look wrong, so cleaner data would help."
    ranked = sorted(outcomes, key=lambda outcome: -(outcome.prediction.confidence or 0))
    surest = [outcome for outcome in ranked[: len(ranked) // 2] if len(outcome.output_tokens) >= _MIN_TOKENS]
    far_off = _count_far_off(surest)
    if far_off >= max(MIN_CASES, _MIN_FAR_OFF_SHARE * len(surest)):
        outputs = counted(len(surest), "output")
        evidence = f"Of the {outputs} that it is surest of, {far_off:,} are far from their references."
        return Advice("cleaner data", headline, evidence, audit_command(record))
    fit = record.fit
    includes_dropout = fit.longest_source is None
    fits_worse = loss_ratio(record) > _NOISIER_TRAINING and fit.train_loss > fit.valid_loss + _MIN_LOSS_GAP
    if fits_worse and not includes_dropout:
        evidence = f"It fits its training pairs worse than new ones: {describe_losses(record)}."
        return Advice("cleaner data", headline, evidence, audit_command(record))
    return None


def _count_far_off(outcomes: Sequence[Outcome]) -> int:
    """Count the outputs that differ from their references by far more than this model's do. A poor model has none."""
    if not outcomes:
        return 0
    usual = median(outcome.unlikeness for outcome in outcomes)
    mostly_right = fmean(not outcome.edits for outcome in outcomes) >= _MOSTLY_RIGHT
    if mostly_right:
        return sum(len(outcome.edits) >= max(_MIN_TOKENS, len(outcome.output_tokens) / 2) for outcome in outcomes)
    if usual <= _GOOD_MEDIAN:  # right sentences may differ in their order
        return sum(outcome.unlikeness >= _FAR_OFF for outcome in outcomes)
    return 0
