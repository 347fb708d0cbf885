"""Tuning: translate the validation set, add the n-best lists to those found before, choose weights, and repeat."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from seqlens.phrases.config import TuningConfig
from seqlens.phrases.kernels import in_threads
from seqlens.phrases.search.decoder import Decoder, Translations
from seqlens.phrases.search.options import Source
from seqlens.phrases.sentences import Sentences, starts_of
from seqlens.phrases.tuning.bleu import STATISTICS, bleu_statistics
from seqlens.phrases.tuning.mert import Pool, normalized, optimize


class Round(NamedTuple):
    weights: Float64[np.ndarray, " weight"]
    translations: list[Translations]  # under these weights


def tuning_rounds(
    decoder: Decoder,
    source: Source,
    references: Sequence[Sentences],
    weights: Float64[np.ndarray, " weight"],
    config: TuningConfig,
    seed: int,
) -> Iterator[Round]:
    """The given weights, and then those of each round.

    MERT fits the quirks of a small set, so each round averages its results on several resamples of the sentences.
    """
    lists, weights = [_Candidates(each, len(weights)) for each in references], normalized(weights)
    for number in range(config.rounds + 1):
        nbest = config.nbest if number < config.rounds else 1
        translations = decoder.decode(source, weights, decoder.config.beam, nbest)
        yield Round(weights, translations)
        if number == config.rounds or not sum(
            in_threads(lambda pair: pair[0].add(pair[1]), zip(lists, translations, strict=True))
        ):
            return
        weights = _bagged(
            _pool(lists), weights, [[seed, number, resample] for resample in range(config.resamples)], config.stiffness
        )


class _Candidates:
    def __init__(self, references: Sentences, features: int) -> None:
        self._references = references
        self._seen: set[int] = set()
        self.features, self.statistics = np.empty((0, features), np.float32), np.empty((0, STATISTICS), np.int32)

    def add(self, translations: Translations) -> int:
        """Returns how many were new."""
        features = translations.features.astype(np.float32)
        signatures = [hash(tuple(row)) for row in features.tolist()]
        new = np.array([index for index, signature in enumerate(signatures) if signature not in self._seen], np.int64)
        self._seen.update(signatures)
        statistics = bleu_statistics(translations.outputs.select(new), self._references)
        self.features, self.statistics = (
            np.vstack([self.features, features[new]]),
            np.vstack([self.statistics, statistics]),
        )
        return len(new)


def _pool(lists: Sequence[_Candidates]) -> Pool:
    # Only differences within a sentence matter, and small numbers keep more digits.
    features = np.vstack([each.features - each.features[0] for each in lists])
    starts = starts_of(np.array([len(each.features) for each in lists]))
    return Pool(starts, np.ascontiguousarray(features.T), np.vstack([each.statistics for each in lists]))


def _bagged(
    pool: Pool, weights: Float64[np.ndarray, " weight"], seeds: list[list[int]], stiffness: float
) -> Float64[np.ndarray, " weight"]:
    sentences = len(pool.starts) - 1

    def fit(seed: list[int]) -> Float64[np.ndarray, " weight"]:
        chance = np.random.default_rng(seed)
        drawn = chance.integers(sentences, size=sentences) if len(seeds) > 1 else np.arange(sentences)
        return optimize(pool, weights, np.bincount(drawn, minlength=sentences), stiffness, chance)

    return normalized(np.mean(in_threads(fit, seeds), axis=0))
