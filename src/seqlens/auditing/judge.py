"""All the models of an audit together, as one judge of any pair."""

import random
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from seqlens.auditing.detector import Verdicts, fit_detector
from seqlens.auditing.features import CountModels, Features, Pair, network_features
from seqlens.auditing.planting import Planter, possible_faults
from seqlens.auditing.screening import plainly_faulty, unrelated_affinities
from seqlens.auditing.units import TextUnits
from seqlens.core.log import ProgressLog

_MAX_LEARNED_UNITS = 150_000  # in the targets of the real rows that the detector learns from
_MIN_PLANTED = 3000
_JUDGED_AT_ONCE = 5000


class Networks(Protocol):
    """Networks that answer for a pair without having learned from its block."""

    def log_probs(self, pairs: Sequence[Pair]) -> list[list[float] | None]:
        """Return the log-probability of each token of each target, or None for a pair that is too long."""

    def outputs(self, pairs: Sequence[Pair]) -> list[list[str]]:
        """Return the best few outputs for the input of each pair."""


class Lessons:
    """What the detector is to learn from: a sample of the rows, and spoiled copies. This needs no network yet.

    Attributes:
        sampled: The indices of the rows in the sample.
        pairs: Those rows, followed by the planted pairs.
        counted: What the models of counts say of `pairs`.
    """

    def __init__(self, rows: Sequence[Pair], source_units: TextUnits, target_units: TextUnits) -> None:
        self.rows = rows
        self.units = target_units
        self.count_models = CountModels(rows, source_units, target_units)
        self.sampled = _sample(rows, target_units)
        self.planted = Planter(rows, target_units).plant(max(len(self.sampled), _MIN_PLANTED), self.sampled)
        self.pairs = [*(rows[row] for row in self.sampled), *(each.pair for each in self.planted)]
        self.counted = self.count_models.features(self.pairs)


class Judge:
    """Trains a detector on some lessons, and then judges pairs with it.

    Attributes:
        of_rows: The verdicts on all the rows.
        min_affinity: The affinity from which the two sides of a pair are likelier to belong together than not.
    """

    def __init__(self, lessons: Lessons, networks: Networks) -> None:
        self.networks = networks
        self.units = lessons.units
        self._count_models = lessons.count_models
        features = self._with_network(lessons.pairs, lessons.counted)
        possible = possible_faults(lessons.pairs)
        real = np.arange(len(lessons.sampled))
        is_faulty = plainly_faulty(features, lessons.planted)
        faulty_rows = set(np.array(lessons.sampled)[is_faulty].tolist())
        is_left_out = np.append(is_faulty, [each.origin in faulty_rows for each in lessons.planted])
        self._detector = fit_detector(features, possible, lessons.planted, is_left_out)

        self.min_affinity = np.median(features.affinity[real[~is_faulty]])
        unrelated = unrelated_affinities(features, lessons.planted)
        if len(unrelated):
            self.min_affinity = (self.min_affinity + np.median(unrelated)) / 2

        others = np.setdiff1d(np.arange(len(lessons.rows)), lessons.sampled)
        of_sample = self._detector.judge(features.select(real), possible[real])
        of_others = self.verdicts([lessons.rows[row] for row in others])
        order = np.argsort([*lessons.sampled, *others])
        self.of_rows = Verdicts.joined([of_sample, of_others]).select(order)

    def verdicts(self, pairs: Sequence[Pair]) -> Verdicts:
        parts = [self._detector.judge(features, possible_faults(chunk)) for chunk, features in self._in_chunks(pairs)]
        return Verdicts.joined(parts)

    def affinities(self, pairs: Sequence[Pair]) -> list[float]:
        """Return `Features.affinity` for each pair."""
        return [affinity for _, features in self._in_chunks(pairs) for affinity in features.affinity.tolist()]

    def _in_chunks(self, pairs: Sequence[Pair]) -> Iterator[tuple[Sequence[Pair], Features]]:
        progress = ProgressLog("Judging pairs", len(pairs))
        for start in range(0, len(pairs), _JUDGED_AT_ONCE):
            chunk = pairs[start : start + _JUDGED_AT_ONCE]
            yield chunk, self._with_network(chunk, self._count_models.features(chunk))
            progress.advance(len(chunk))

    def _with_network(self, pairs: Sequence[Pair], counted: Features) -> Features:
        return counted.beside(network_features(pairs, self.networks.log_probs(pairs), self.units))


def _sample(rows: Sequence[Pair], units: TextUnits) -> list[int]:
    sampled = []
    total = 0
    for row in random.Random(0).sample(range(len(rows)), len(rows)):
        sampled.append(row)
        total += len(units.split(rows[row].example.target or "")) + 1
        if total >= _MAX_LEARNED_UNITS:
            break
    return sampled
