"""Gathering all the advice for a model."""

from collections.abc import Sequence
from statistics import fmean

from seqlens.core.training_record import TrainingRecord
from seqlens.report.advice.base import Advice, Measured
from seqlens.report.advice.budget import time_or_data
from seqlens.report.advice.mechanisms import for_attention, for_copying, for_length, is_long
from seqlens.report.advice.noise import for_noise

_NEARLY_PERFECT = 0.005  # the share of wrong outputs
_NEARLY_ALL = 0.9


def advise(record: TrainingRecord, measured: Sequence[Measured]) -> list[Advice]:
    """Return what would help, the most specific first."""
    wrong = [each for each in measured if each.outcome.edits]
    if len(wrong) <= _NEARLY_PERFECT * len(measured):
        return []
    if not record.reads_text:
        return [time_or_data(record)]

    of_length = for_length(record, measured)
    advice = [of_length, for_attention(record), for_copying(record, wrong)]
    # Where length explains the errors, the outputs say nothing of the data or the budget.
    if of_length is None or fmean(is_long(record, each) for each in wrong) < _NEARLY_ALL:
        advice += [for_noise(record, [each.outcome for each in measured]), time_or_data(record)]
    return [each for each in advice if each is not None]
