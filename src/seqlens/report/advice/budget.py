"""Whether a network is short of time or of data, going by its losses on training and on validation pairs."""

import math

from seqlens.core.training_record import TrainingRecord
from seqlens.core.wording import counted
from seqlens.report.advice.base import Advice, audit_command, train_command

# Bounds on `loss_ratio`:
_LEARNED_BY_HEART = 0.5
_LEARNED_IN_MANY_EPOCHS = 0.8

_LARGE_LOSS_GAP = 0.6  # nats
_FEW_EPOCHS = 3
_MANY_EPOCHS = 20
_TOO_MANY_EPOCHS = 200
_TIME_FACTOR = 4


def time_or_data(record: TrainingRecord) -> Advice:
    """A network that does clearly better on its training pairs has used them up. Any other can learn more."""
    losses = describe_losses(record)
    if _has_used_up_data(record):
        same_minutes = record.budget if record.budget.startswith("--minutes") else ""  # more pairs need more steps
        return Advice(
            "more data",
            "More data would help most.",
            f"It does clearly better on its {counted(record.pairs, 'training pair')} than on new ones: {losses}. "
            "Add pairs and train again. Related pairs, such as those of a sister language, help too.",
            train_command(record, "--also more-pairs.tsv", same_minutes),
        )
    if record.pairs and (record.ended_early or record.epochs >= _TOO_MANY_EPOCHS):
        return Advice(
            "cleaner data",
            "It cannot fit even its training pairs.",
            f"After {record.epochs:.0f} passes, {losses}. The pairs may contradict each other, or lack what decides.",
            audit_command(record),
        )
    minutes = max(1, math.ceil(_TIME_FACTOR * record.seconds / 60))
    return Advice(
        "more time",
        "It is undertrained, so more time would help most.",
        f"It does little better on its training pairs than on new ones: {losses}.",
        train_command(record, f"--minutes {minutes}"),
    )


def _has_used_up_data(record: TrainingRecord) -> bool:
    if not record.pairs or record.epochs < _FEW_EPOCHS:  # a gap between the losses is then the chance of their samples
        return False
    if record.fit.valid_loss - record.fit.train_loss >= _LARGE_LOSS_GAP:
        return True
    if record.epochs >= _MANY_EPOCHS:
        return loss_ratio(record) < _LEARNED_IN_MANY_EPOCHS
    return loss_ratio(record) < _LEARNED_BY_HEART


def loss_ratio(record: TrainingRecord) -> float:
    """Return the training loss over the validation loss, each without the floor that label smoothing sets."""
    floor = -math.log1p(-record.smoothing)
    least = max(floor / 10, 1e-4)
    return max(record.fit.train_loss - floor, least) / max(record.fit.valid_loss - floor, least)


def describe_losses(record: TrainingRecord) -> str:
    fit = record.fit
    return f"the loss is {fit.train_loss:.3f} in training and {fit.valid_loss:.3f} in validation"
