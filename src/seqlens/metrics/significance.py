"""Whether two models really differ on a test set: the paired bootstrap (Koehn 2004)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64

from seqlens.metrics.scoring import Scoring

RESAMPLES = 1000
_TIE_TOLERANCE = 1e-9  # so that rounding does not decide between equal differences


@dataclass(frozen=True)
class Resampled:
    """One model's score on the test set, and on bootstrap samples of it. Every model gets the same samples."""

    score: float
    samples: Float64[np.ndarray, " resample"]

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the score: the middle 95% of the samples."""
        low, high = np.percentile(self.samples, [2.5, 97.5])
        return float(low), float(high)

    def p_value(self, other: "Resampled") -> float:
        """Return the two-sided p-value of the difference between two models' scores on the same test set.

        It is the share of samples in which the difference strays from its observed value by at least that value.
        """
        observed = self.score - other.score
        deviations = np.abs(self.samples - other.samples - observed)
        is_as_extreme = deviations >= abs(observed) - _TIE_TOLERANCE
        return float(is_as_extreme.sum() + 1) / (len(is_as_extreme) + 1)


def resample(scoring: Scoring, metric: str, outputs: Sequence[str]) -> Resampled:
    """Score the outputs of a test set by one metric, on the whole set and on `RESAMPLES` bootstrap samples of it."""
    statistics = scoring.statistics(metric, outputs)
    corpus_score = scoring.metrics[metric].from_totals
    rng = np.random.default_rng(0)  # a fixed seed is what pairs the samples of different models
    num_outputs = len(outputs)
    sample_scores = []
    for _ in range(RESAMPLES):
        rows = rng.integers(num_outputs, size=num_outputs)
        times_drawn = np.bincount(rows, minlength=num_outputs)
        sample_scores.append(corpus_score(times_drawn @ statistics))
    return Resampled(corpus_score(statistics.sum(axis=0)), np.array(sample_scores))
