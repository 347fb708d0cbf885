"""An n-gram model that judges a row by the counts of all blocks but its own."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64, Int, Int64

from seqlens.auditing.counts import Counts, sole_owners
from seqlens.phrases.sentences import Sentences

_DISCOUNT = 0.8
_BEFORE_START = -1
_HASH_FACTOR = 0x2545F4914F6CDD1D  # any large odd number; the products wrap around


class NgramModel:
    """Interpolated absolute discounting (Ney, Essen and Kneser 1994). Each sentence must end with an end token.

    Args:
        sentences: The texts to count.
        blocks: The block of each, as in `Counts`.
        distances: How far back each token of the context lies, with the one that is dropped last first. (1, 2) makes
            a trigram model, and (2,) predicts a token from the one before the last.
    """

    def __init__(self, sentences: Sentences, blocks: Int[np.ndarray, " sentence"], distances: Sequence[int]) -> None:
        self._distances = distances
        self._uniform = 1 / (2 * len(np.unique(sentences.words)))  # half is left for the tokens that are new
        token_blocks = blocks[sentences.sentence_indices()]
        self._levels = []
        for contexts in self._contexts(sentences):
            ngrams = _extended(contexts, sentences.words)
            first, owners = sole_owners(ngrams, token_blocks)
            followers = Counts(contexts[first], owners)
            self._levels.append((Counts(ngrams, token_blocks), Counts(contexts, token_blocks), followers))

    def log_probs(
        self, sentences: Sentences, blocks: Int[np.ndarray, " sentence"]
    ) -> Float64[np.ndarray, "order token"]:
        """Return each token's log-probability with no context, with one token of it, and so on."""
        token_blocks = blocks[sentences.sentence_indices()]
        probabilities = np.full(len(sentences.words), self._uniform)
        by_order = []
        for contexts, counts in zip(self._contexts(sentences), self._levels, strict=True):
            ngram_counts, context_counts, followers = counts
            times = ngram_counts.without(_extended(contexts, sentences.words), token_blocks)
            total = context_counts.without(contexts, token_blocks)
            set_aside = _DISCOUNT * followers.without(contexts, token_blocks)
            mixed = (np.maximum(times - _DISCOUNT, 0) + set_aside * probabilities) / np.maximum(total, 1)
            probabilities = np.where(total > 0, mixed, probabilities)
            by_order.append(probabilities)
        return np.log(by_order)

    def _contexts(self, sentences: Sentences) -> list[Int64[np.ndarray, " token"]]:
        """Return a hash of each token's context, for each order."""
        contexts = [np.zeros(len(sentences.words), np.int64)]
        for distance in self._distances:
            contexts.append(_extended(contexts[-1], shifted(sentences.words, sentences, -distance, _BEFORE_START)))
        return contexts


def shifted(values: np.ndarray, sentences: Sentences, offset: int, fill: float = 0) -> np.ndarray:
    """Return for each token the value of the one `offset` places on, or `fill` if its sentence has none there."""
    rows = sentences.sentence_indices()
    wanted = np.arange(len(rows)) + offset
    is_inside = (wanted >= sentences.starts[rows]) & (wanted < sentences.starts[rows + 1])
    return np.where(is_inside, values[np.clip(wanted, 0, len(rows) - 1)], fill)


def _extended(hashes: Int64[np.ndarray, " token"], words: Int[np.ndarray, " token"]) -> Int64[np.ndarray, " token"]:
    return (hashes + words + 2) * _HASH_FACTOR
