"""The metrics. Each turns an output into a few counts, and the sum of those counts into a score in percent.

So the counts of a test set are taken once, and serve for the whole set, for each part of it, and for the bootstrap.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from jaxtyping import Float64

from seqlens.core.predictor import Units
from seqlens.metrics.units import nearest_reference, split_units

Rows = Sequence[Sequence[str]]  # the rows of the data that share one input, each as its targets
Statistics = Float64[np.ndarray, "output statistic"]
Totals = Float64[np.ndarray, " statistic"]

LOWER_IS_BETTER = frozenset({"edit_error", "perplexity"})


class Metric(ABC):
    """A corpus-level score of outputs against references."""

    @abstractmethod
    def statistics(self, outputs: Sequence[str], rows: Sequence[Rows]) -> Statistics:
        """Return the counts of each output, given the rows of its input."""

    @abstractmethod
    def from_totals(self, totals: Totals) -> float:
        """Return the score, given the sum of some outputs' counts."""

    def score(self, outputs: Sequence[str], rows: Sequence[Rows]) -> float:
        """Return the score of the outputs, given the rows of each one's input."""
        return self.from_totals(self.statistics(outputs, rows).sum(axis=0))

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> float:
        """Return the score of outputs that each have one row of references."""
        return self.score(outputs, [[its_references] for its_references in references])


class _Ratio(Metric):
    """A metric that divides one sum by another."""

    @abstractmethod
    def counts(self, output: str, rows: Rows) -> tuple[int, int]:
        """Return what one output adds to the numerator and to the denominator."""

    def statistics(self, outputs: Sequence[str], rows: Sequence[Rows]) -> Statistics:
        counts = [self.counts(output, its_rows) for output, its_rows in zip(outputs, rows, strict=True)]
        return np.array(counts, float).reshape(-1, 2)

    def from_totals(self, totals: Totals) -> float:
        numerator, denominator = totals
        return float(100 * numerator / max(denominator, 1))


class Accuracy(_Ratio):
    """The share of inputs whose output is exactly one of their references, white space included."""

    def counts(self, output: str, rows: Rows) -> tuple[int, int]:
        return int(any(output in targets for targets in rows)), 1


class RowAccuracy(_Ratio):
    """The share of rows whose own target is the output. An input counts as often as it occurs."""

    def counts(self, output: str, rows: Rows) -> tuple[int, int]:
        return sum(output in targets for targets in rows), len(rows)


class TokenAccuracy(_Ratio):
    """The share of positions at which an output and its nearest reference agree, out of those that either has."""

    def __init__(self, units: Units) -> None:
        self._units: Units = units

    def counts(self, output: str, rows: Rows) -> tuple[int, int]:
        reference, _ = nearest_reference(output, _distinct_references(rows), self._units)
        output_tokens = split_units(output, self._units)
        reference_tokens = split_units(reference, self._units)
        if not output_tokens and not reference_tokens:
            return 1, 1  # to write nothing was one decision, and it was right
        matches = sum(a == b for a, b in zip(output_tokens, reference_tokens, strict=False))
        return matches, max(len(output_tokens), len(reference_tokens))


class EditError(_Ratio):
    """The insertions, deletions and substitutions per 100 units of the nearest references: WER or CER."""

    def __init__(self, units: Units) -> None:
        self._units: Units = units

    def counts(self, output: str, rows: Rows) -> tuple[int, int]:
        reference, edits = nearest_reference(output, _distinct_references(rows), self._units)
        return edits, len(split_units(reference, self._units))


class SacrebleuMetric(Metric):
    """One of sacreBLEU's metrics. Its own significance tests use the two private methods that are called here.

    Args:
        scorer: The metric, from `sacrebleu.metrics`.
        by_row: Whether an output is scored once for each row of its input, against that row's references. Otherwise
            it is scored once, against the references of all those rows.
    """

    def __init__(self, scorer: Any, by_row: bool) -> None:
        self._scorer = scorer
        self.by_row = by_row

    def segments(self, rows: Rows) -> Rows:
        """Return the references of each segment that sacreBLEU is given for one input."""
        if self.by_row:
            return rows
        return [[target for targets in rows for target in targets]]

    def statistics(self, outputs: Sequence[str], rows: Sequence[Rows]) -> Statistics:
        starts = []
        hypotheses: list[str] = []
        references = []
        for output, its_rows in zip(outputs, rows, strict=True):
            starts.append(len(hypotheses))
            for segment in self.segments(its_rows):
                hypotheses.append(output)
                references.append(_distinct_references([segment]))
        counts = self._scorer._extract_corpus_statistics(hypotheses, reference_streams(references))
        return np.add.reduceat(np.array(counts, float), starts)

    def from_totals(self, totals: Totals) -> float:
        return self._scorer._compute_score_from_stats(totals.tolist()).score


class Chrf(SacrebleuMetric):
    """Corpus chrF with sacreBLEU's default settings. It counts characters, so it suits any script."""

    def __init__(self, by_row: bool = False) -> None:
        from sacrebleu.metrics import CHRF

        super().__init__(CHRF(), by_row)


def reference_streams(references: Sequence[Sequence[str]]) -> list[tuple[str | None, ...]]:
    """Transpose references for sacreBLEU: stream n has each output's n-th reference, or None if it has fewer."""
    return list(zip_longest(*references))


def _distinct_references(rows: Rows) -> list[str]:
    return list(dict.fromkeys(target for targets in rows for target in targets))
