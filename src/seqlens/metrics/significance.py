"""Whether two models really differ on a test set: the paired bootstrap (Koehn 2004)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from jaxtyping import Float64

from seqlens.core.predictor import Units
from seqlens.metrics.scores import References, fraction

RESAMPLES = 1000
Statistics = Float64[np.ndarray, "output statistic"]


@dataclass(frozen=True)
class Resampled:
    """One model's score on the test set, and on sets drawn from it. Every model gets the same draws."""

    score: float
    samples: Float64[np.ndarray, " resample"]

    @property
    def interval(self) -> tuple[float, float]:
        """The middle 95% of the samples."""
        low, high = np.percentile(self.samples, [2.5, 97.5])
        return float(low), float(high)

    def p_value(self, other: "Resampled") -> float:
        """Two-sided: how often the difference strays from its observed value by at least that value."""
        observed = self.score - other.score
        strays = np.abs(self.samples - other.samples - observed) >= abs(observed) - 1e-9
        return float(strays.sum() + 1) / (len(strays) + 1)


def resample(metric: str, outputs: Sequence[str], references: References, units: Units) -> Resampled:
    statistics, score_of = _statistics(metric, outputs, references, units)
    chance, count = np.random.default_rng(0), len(outputs)
    draws = (np.bincount(chance.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    return Resampled(score_of(statistics.sum(axis=0)), np.array([score_of(times @ statistics) for times in draws]))


def _statistics(
    metric: str, outputs: Sequence[str], references: References, units: Units
) -> tuple[Statistics, Callable[[np.ndarray], float]]:
    """Counts for each output, and the corpus score as a function of their sums."""
    if metric in ("bleu", "chrf"):
        from sacrebleu.metrics import BLEU, CHRF

        # sacreBLEU's own significance tests use these two methods.
        scorer = BLEU(force=True) if metric == "bleu" else CHRF()
        counts = scorer._extract_corpus_statistics(list(outputs), list(zip_longest(*references)))
        return np.array(counts, float), lambda sums: scorer._compute_score_from_stats(sums.tolist()).score
    fractions = [fraction(metric, output, given, units) for output, given in zip(outputs, references, strict=True)]
    return np.array(fractions, float), lambda sums: float(100 * sums[0] / max(sums[1], 1))
