"""Spearman's rank correlation."""

from collections.abc import Sequence
from statistics import StatisticsError, correlation

import numpy as np


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the correlation of the ranks, in which equal values share their mean rank. It is 0 if one is constant."""
    try:
        return correlation(_ranks(first), _ranks(second))
    except StatisticsError:
        return 0.0


def _ranks(values: Sequence[float]) -> list[float]:
    ordered = np.sort(values)
    return ((np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2).tolist()
