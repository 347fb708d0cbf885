"""The outer loop of tuning: translate the validation set, merge the n-best lists, run MERT, and repeat."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from seqlens.phrases.arrays import starts_from_lengths
from seqlens.phrases.config import TuningConfig
from seqlens.phrases.kernels import thread_map
from seqlens.phrases.search.decoder import Decoder, NBestList
from seqlens.phrases.search.options import SourceBatch
from seqlens.phrases.tuning.bleu import NUM_STATISTICS
from seqlens.phrases.tuning.mert import NBestPool, l1_normalized, optimize_weights
from seqlens.phrases.tuning.references import References


class Round(NamedTuple):
    """One set of weights, and the n-best list of each sentence under them."""

    weights: Float64[np.ndarray, " weight"]
    translations: list[NBestList]


def tuning_rounds(
    decoder: Decoder,
    source: SourceBatch,
    references: Sequence[References],
    weights: Float64[np.ndarray, " weight"],
    config: TuningConfig,
    seed: int,
) -> Iterator[Round]:
    """Yield the initial weights and then those of each round of MERT. It stops early if a round finds nothing new.

    Args:
        decoder: The decoder whose weights are tuned.
        source: The sentences to tune on.
        references: The references of each sentence.
        weights: The initial weights.
        config: The number of rounds, the size of the n-best lists and the settings of MERT.
        seed: The seed of MERT's samples and directions.
    """
    merged_lists = [_MergedList(sentence_references, len(weights)) for sentence_references in references]
    weights = l1_normalized(weights)
    for round_index in range(config.rounds):
        nbest_lists = decoder.decode(source, weights, decoder.config.beam, config.nbest)
        yield Round(weights, nbest_lists)
        if _merge(merged_lists, nbest_lists) == 0:
            return
        seeds = [[seed, round_index, sample] for sample in range(config.resamples)]
        weights = _bagged_mert(_pool(merged_lists), weights, seeds, config.stiffness)
    yield Round(weights, decoder.decode(source, weights, decoder.config.beam, nbest=1))


class _MergedList:
    """The translations of one sentence from all rounds so far, as their features and their BLEU statistics."""

    def __init__(self, references: References, num_features: int) -> None:
        self._references = references
        self._seen_hashes: set[int] = set()
        self.features = np.empty((0, num_features), np.float32)
        self.statistics = np.empty((0, NUM_STATISTICS), np.int32)

    def add(self, nbest: NBestList) -> int:
        """Add the translations whose features no earlier round had, and return how many those are."""
        features = nbest.features.astype(np.float32)
        hashes = [hash(tuple(row)) for row in features.tolist()]
        new_rows = np.flatnonzero([row_hash not in self._seen_hashes for row_hash in hashes])
        self._seen_hashes.update(hashes)
        statistics = self._references.statistics(nbest.outputs.select(new_rows))
        self.features = np.vstack([self.features, features[new_rows]])
        self.statistics = np.vstack([self.statistics, statistics])
        return len(new_rows)


def _merge(merged_lists: Sequence[_MergedList], nbest_lists: Sequence[NBestList]) -> int:
    """Add each sentence's n-best list to its merged list, and return how many translations were new in all."""
    return sum(thread_map(lambda row: merged_lists[row].add(nbest_lists[row]), range(len(merged_lists))))


def _pool(merged_lists: Sequence[_MergedList]) -> NBestPool:
    # Only differences within a sentence matter, and small numbers keep more digits.
    features = np.vstack([merged.features - merged.features[0] for merged in merged_lists])
    statistics = np.vstack([merged.statistics for merged in merged_lists])
    starts = starts_from_lengths(np.array([len(merged.features) for merged in merged_lists]))
    return NBestPool(starts, np.ascontiguousarray(features.T), statistics)


def _bagged_mert(
    pool: NBestPool, weights: Float64[np.ndarray, " weight"], seeds: list[list[int]], stiffness: float
) -> Float64[np.ndarray, " weight"]:
    """Run MERT on a bootstrap sample of the sentences for each seed, and average the weights.

    A single run would fit the quirks of a small set. With only one seed, that run sees each sentence once.
    """
    num_sentences = len(pool.starts) - 1

    def run_mert(seed: list[int]) -> Float64[np.ndarray, " weight"]:
        rng = np.random.default_rng(seed)
        sentence_counts = np.ones(num_sentences, np.int64)
        if len(seeds) > 1:
            sample = rng.integers(num_sentences, size=num_sentences)
            sentence_counts = np.bincount(sample, minlength=num_sentences)
        return optimize_weights(pool, weights, sentence_counts, stiffness, rng)

    return l1_normalized(np.mean(thread_map(run_mert, seeds), axis=0))
