"""Whether two models really differ on a test set: the paired bootstrap (Koehn 2004)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64

from seqlens.core.predictor import Units
from seqlens.metrics.scores import References, reference_streams, sacrebleu_metric, sentence_statistics

RESAMPLES = 1000
_TIE_TOLERANCE = 1e-9  # so that rounding does not decide between equal differences

Statistics = Float64[np.ndarray, "output statistic"]
Totals = Float64[np.ndarray, " statistic"]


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


def resample(metric: str, outputs: Sequence[str], references: References, units: Units) -> Resampled:
    """Score outputs by one of `METRICS`, on the whole test set and on `RESAMPLES` bootstrap samples of it."""
    statistics, corpus_score = _sufficient_statistics(metric, outputs, references, units)
    rng = np.random.default_rng(0)  # a fixed seed is what pairs the samples of different models
    num_outputs = len(outputs)
    sample_scores = []
    for _ in range(RESAMPLES):
        rows = rng.integers(num_outputs, size=num_outputs)
        times_drawn = np.bincount(rows, minlength=num_outputs)
        sample_scores.append(corpus_score(times_drawn @ statistics))
    return Resampled(corpus_score(statistics.sum(axis=0)), np.array(sample_scores))


def _sufficient_statistics(
    metric: str, outputs: Sequence[str], references: References, units: Units
) -> tuple[Statistics, Callable[[Totals], float]]:
    """Return the counts of each output, and the function that turns a sum of such counts into the corpus score."""
    if metric in ("bleu", "chrf"):
        # sacreBLEU's own significance tests use these two private methods.
        scorer = sacrebleu_metric(metric)
        counts = scorer._extract_corpus_statistics(list(outputs), reference_streams(references))
        return np.array(counts, float), lambda totals: scorer._compute_score_from_stats(totals.tolist()).score

    counts = [
        sentence_statistics(metric, output, its_references, units)
        for output, its_references in zip(outputs, references, strict=True)
    ]
    return np.array(counts, float), _percent


def _percent(totals: Totals) -> float:
    numerator, denominator = totals
    return float(100 * numerator / max(denominator, 1))
