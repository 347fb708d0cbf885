"""Finding the real rows that are plainly faulty, so that the detector does not learn them as sound.

Given enough of them, it would find small ways in which they differ from planted faults, and then acquit them.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float64

from seqlens.auditing.features import Features
from seqlens.auditing.planting import Fault, Planted

_MAX_FAULTY_SHARE = 0.65
_MOST = 0.9  # of the planted pairs
_VALLEY = 0.5  # the most rows just above the bound, for each row below it
_STRAYS = 2


def plainly_faulty(features: Features, planted: Sequence[Planted]) -> Bool[np.ndarray, " real"]:
    """Screen the real rows, whose features are followed by those of the planted pairs."""
    real = len(features.affinity) - len(planted)
    is_swapped = [each.fault == Fault.SWAPPED for each in planted]
    by_language = _below_valley(features.orientation[:real], features.orientation[real:][is_swapped])
    by_affinity = _below_valley(features.affinity[:real], unrelated_affinities(features, planted))
    is_faulty = by_language | by_affinity
    return is_faulty & (is_faulty.mean() <= _MAX_FAULTY_SHARE)


def unrelated_affinities(features: Features, planted: Sequence[Planted]) -> Float64[np.ndarray, " unrelated"]:
    """Return the affinities of the misplaced targets, but for those of neighbours, which may be much alike."""
    is_unrelated = [each.fault in (Fault.MOVED, Fault.REPEATED) for each in planted]
    return features.affinity[len(features.affinity) - len(planted) :][is_unrelated]


def _below_valley(
    real: Float64[np.ndarray, " real"], planted: Float64[np.ndarray, " planted"]
) -> Bool[np.ndarray, " real"]:
    """Mark the rows that measure as low as planted pairs, if they stand apart and are not the tail of the others."""
    if not len(planted):
        return np.zeros(len(real), bool)
    middle, bound = np.quantile(planted, [0.5, _MOST])
    is_below = real <= bound
    just_above = ~is_below & (real <= bound + (bound - middle))
    stand_apart = just_above.sum() <= _VALLEY * is_below.sum() + _STRAYS
    if not stand_apart or is_below.mean() > _MAX_FAULTY_SHARE:
        return np.zeros(len(real), bool)
    return is_below | just_above
