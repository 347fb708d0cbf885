"""How much an output is like the targets of training, by the counts of their n-grams.

A network can be sure of a sequence that no training target resembles, and is then wrong more often.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from seqlens.core.constants import PAD, START

_ORDER = 4
_MAX_ENTRIES = 150_000
_PSEUDO_COUNT = 5.0  # how much a shorter context counts for
_UNSEEN = 1e-4  # the probability of a token before any counts
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # the products wrap around


@dataclass(frozen=True)
class TargetCounts:
    """The counts of the commonest n-grams of token ids, and of their contexts, under sorted hashes."""

    hashes: np.ndarray  # uint32, [entry]
    counts: np.ndarray  # likewise

    @staticmethod
    def of(batches: Iterable[np.ndarray]) -> "TargetCounts":
        """Count the n-grams in batches of padded targets, each [target, time]."""
        found = [_hashes(targets)[:, :, targets != PAD].ravel() for targets in batches]
        hashes, counts = np.unique(np.concatenate(found), return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MAX_ENTRIES])
        return TargetCounts(hashes[kept], counts[kept].astype(np.uint32))

    def has(self, token: int) -> bool:
        """Return whether the targets had a token. One of the rarest may have been left out of the counts."""
        return bool(_hashes(np.array([[token]]))[0, 1, 0, 0] in self.hashes)

    def evidence(self, outputs: Sequence[Sequence[int]]) -> list[dict[str, float]]:
        """Return the mean and the lowest log-probability of the tokens of each output, which include its end token."""
        joined = np.array([token for output in outputs for token in [*[START] * _ORDER, *output]], np.int64)
        hashes = _hashes(joined[None])[:, :, 0]
        places = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        probabilities = np.full(len(joined), _UNSEEN)
        for of_context, of_ngram in self.counts[places] * (self.hashes[places] == hashes):
            probabilities = (of_ngram + _PSEUDO_COUNT * probabilities) / (of_context + _PSEUDO_COUNT)
        log_probs = np.log(probabilities).tolist()
        evidence = []
        end = 0
        for output in outputs:
            end += _ORDER + len(output)
            own = log_probs[end - len(output) : end]
            evidence.append({"familiar": fmean(own), "least_familiar": min(own)})
        return evidence


def _hashes(targets: np.ndarray) -> np.ndarray:
    """Return a hash of each token's context, and one of the context with the token, as [order, 2, target, time]."""
    padded = np.pad(targets, [(0, 0), (_ORDER, 0)], constant_values=START).astype(np.uint64)
    tokens = padded[:, _ORDER:]
    context = np.ones_like(tokens)
    levels = []
    for distance in range(1, _ORDER + 1):
        levels.append([_mixed(context), _mixed(_mixed(~context) + tokens)])
        context = _mixed(_mixed(context) + padded[:, _ORDER - distance : -distance])
    return np.array(levels).astype(np.uint32)


def _mixed(hashes: np.ndarray) -> np.ndarray:
    product = hashes * _HASH_FACTOR
    return product ^ (product >> np.uint64(32))
