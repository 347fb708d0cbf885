"""How well the confidences of some outputs agree with their qualities."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float64

from seqlens.metrics.confidence import Measure

_BINS = 10
_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98)
_ACCURACIES = (0.9, 0.95, 0.99)
_STEPS = 100  # thresholds, among which the lowest for each of those is looked for


class Bin(NamedTuple):
    """The outputs whose confidences lie in one tenth of the range."""

    outputs: int
    confidence: float  # their mean
    quality: float


class Coverage(NamedTuple):
    """What is answered if each output must have some confidence."""

    min_confidence: float
    outputs: int
    share: float  # of all the inputs
    quality: float  # the mean of those outputs


@dataclass(frozen=True)
class Reliability:
    """The confidence and the quality of the output for each input. An input without an output has 0 for both.

    Attributes:
        measure: What the quality is: 1 for a right output and 0 for a wrong one, or its chrF / 100.
    """

    measure: Measure
    confidences: Float64[np.ndarray, " input"]
    qualities: Float64[np.ndarray, " input"]

    @cached_property
    def bins(self) -> list[Bin]:
        """Those of ten equally wide bins that are not empty."""
        numbers = np.minimum((self.confidences * _BINS).astype(int), _BINS - 1)
        masks = [numbers == number for number in np.unique(numbers)]
        return [
            Bin(int(mask.sum()), float(self.confidences[mask].mean()), float(self.qualities[mask].mean()))
            for mask in masks
        ]

    @property
    def calibration_error(self) -> float:
        """The gap between a bin's confidence and its quality, averaged over the outputs (Naeini et al. 2015)."""
        return sum(part.outputs * abs(part.confidence - part.quality) for part in self.bins) / len(self.confidences)

    @property
    def auroc(self) -> float | None:
        """The chance that a good output has a higher confidence than a bad one, or None unless there are both.

        A sentence is good if its chrF is above the median.
        """
        is_good = self.qualities == 1
        if self.measure == "chrf":
            is_good |= self.qualities > np.median(self.qualities)
        good = self.confidences[is_good]
        bad = np.sort(self.confidences[~is_good])
        if not len(good) or not len(bad):
            return None
        beaten = np.searchsorted(bad, good, side="left") + np.searchsorted(bad, good, side="right")  # a tie is half
        return float(beaten.mean() / (2 * len(bad)))

    @cached_property
    def coverage(self) -> list[Coverage]:
        """What rising thresholds leave. One that leaves nothing, or the same as the one before, is not listed.

        Beside round thresholds, these are the lowest ones that give some usual accuracies.
        """
        steps = [self._covered(step / _STEPS) for step in range(_STEPS)]
        steps = [row for row in steps if row.outputs]
        chosen = {row for row in steps if row.min_confidence in _THRESHOLDS}
        for wanted in _ACCURACIES if self.measure == "accuracy" else ():
            chosen.update([row for row in steps if row.quality >= wanted][:1])
        rows: list[Coverage] = []
        for row in sorted(chosen):
            if not rows or rows[-1].outputs != row.outputs:
                rows.append(row)
        return rows

    def _covered(self, threshold: float) -> Coverage:
        qualities = self.qualities[self.confidences >= threshold]
        mean = float(qualities.mean()) if len(qualities) else 0.0
        return Coverage(threshold, len(qualities), len(qualities) / len(self.qualities), mean)

    def as_json(self) -> dict[str, Any]:
        coverage = [
            {"min_confidence": row.min_confidence, "answered": 100 * row.share, self.measure: 100 * row.quality}
            for row in self.coverage
        ]
        return {"calibration_error": self.calibration_error, "auroc": self.auroc, "coverage": coverage}
