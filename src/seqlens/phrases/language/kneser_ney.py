"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), as in KenLM (Heafield et al. 2013)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int, Int32, Int64

from seqlens.phrases.arrays import concat_ranges, starts_from_lengths, unpack_pairs
from seqlens.phrases.language.model import END, START, LanguageModel
from seqlens.phrases.ngrams import ngram_levels
from seqlens.phrases.sentences import Sentences

_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # by count, for data too small to estimate them from
_START_LOG_PROB = -99 * np.log(10)  # what ARPA files give the start token, which is never predicted
_START_ROW = 1 + START  # the 1-grams follow the empty n-gram


class _NgramCounts(NamedTuple):
    """The n-grams of a text, in the rows that a `LanguageModel` gives them."""

    context: Int32[np.ndarray, " ngram"]  # the row of the n-gram without its last word
    word: Int32[np.ndarray, " ngram"]  # its last word
    suffix: Int32[np.ndarray, " ngram"]  # the row of the n-gram without its first word
    occurrences: Int64[np.ndarray, " ngram"]
    sizes: Int64[np.ndarray, " order"]  # how many n-grams there are of each length, from 1


def estimate_kneser_ney(sentences: Sentences, order: int, vocab_size: int) -> LanguageModel:
    """Estimate an n-gram language model of the given order.

        p(w | h) = (a(hw) - D) / a(h·) + γ(h) p(w | h without its first word)

    The recursion ends in a uniform distribution over the vocabulary. The adjusted count a is the number of occurrences
    for n-grams of the top order or that begin with the start token. For all others it is the number of distinct words
    that precede the n-gram.
    """
    ngrams = _count_ngrams(_add_start_and_end(sentences), order, vocab_size)
    num_rows = len(ngrams.word)
    # No word precedes the start token or an n-gram of the top order, so those keep their occurrences.
    continuations = np.bincount(ngrams.suffix, minlength=num_rows)
    adjusted_counts = np.where(continuations > 0, continuations, ngrams.occurrences)
    adjusted_counts[_START_ROW] = 0

    probs = np.zeros(num_rows)
    probs[0] = 1 / (vocab_size - 1)  # uniform over all words but the start token
    backoff = np.ones(num_rows)
    level_starts = 1 + starts_from_lengths(ngrams.sizes)
    for start, end in pairwise(level_starts):
        counts = adjusted_counts[start:end]
        contexts = ngrams.context[start:end]
        discounts = kneser_ney_discounts(counts)
        context_totals = np.bincount(contexts, counts, minlength=start)
        context_discounts = np.bincount(contexts, discounts, minlength=start)
        seen = np.flatnonzero(context_totals > 0)
        backoff[seen] = context_discounts[seen] / context_totals[seen]
        lower_order = backoff[contexts] * probs[ngrams.suffix[start:end]]
        probs[start:end] = (counts - discounts) / np.maximum(context_totals[contexts], 1) + lower_order

    log_probs = np.log(probs)
    log_probs[_START_ROW] = _START_LOG_PROB
    backoff[0] = 1  # the 1-grams already include the uniform distribution
    return LanguageModel(
        context=ngrams.context,
        word=ngrams.word,
        log_prob=log_probs.astype(np.float32),
        backoff=np.log(backoff).astype(np.float32),
        sizes=ngrams.sizes[ngrams.sizes > 0],
    )


def kneser_ney_discounts(counts: Int[np.ndarray, " item"]) -> Float64[np.ndarray, " item"]:
    """Return the discount of each count. There is one for counts of 1, one for 2, and one for 3 or more:

    D_k = k - (k + 1) Y n_(k+1) / n_k, where Y = n_1 / (n_1 + 2 n_2) and n_k items have the count k.
    """
    n = np.bincount(np.minimum(counts, 5), minlength=6)
    discount_of_count = np.array(_FALLBACK_DISCOUNTS)
    if n[1:5].all():
        k = np.arange(1, 4)
        estimated = k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]
        if (estimated > 0).all():
            discount_of_count[1:] = estimated
    return discount_of_count[np.minimum(counts, 3)]


def _add_start_and_end(sentences: Sentences) -> Sentences:
    starts = starts_from_lengths(sentences.lengths + 2)
    words = np.full(starts[-1], END, np.int32)
    words[starts[:-1]] = START
    words[concat_ranges(starts[:-1] + 1, sentences.lengths)] = sentences.words
    return Sentences(words, starts)


def _count_ngrams(sentences: Sentences, order: int, vocab_size: int) -> _NgramCounts:
    # Each list has an array for each length of n-gram, starting with the empty n-gram.
    keys = [np.zeros(1, np.int64)]
    suffixes = [np.zeros(1, np.int32)]
    occurrences = [np.zeros(1, np.int64)]
    shorter_id_at = np.zeros(len(sentences.words) + 1, np.int32)
    for level in ngram_levels(sentences, order, vocab_size):
        starts = np.flatnonzero(level.id_at >= 0)
        indices = level.id_at[starts] - level.first_id
        level_suffixes = np.zeros(len(level.keys), np.int32)
        level_suffixes[indices] = shorter_id_at[starts + 1]
        keys.append(level.keys)
        suffixes.append(level_suffixes)
        occurrences.append(np.bincount(indices, minlength=len(level.keys)))
        shorter_id_at = level.id_at

    context, word = unpack_pairs(np.concatenate(keys))
    sizes = np.array([len(level_keys) for level_keys in keys[1:]])
    return _NgramCounts(context, word, np.concatenate(suffixes), np.concatenate(occurrences), sizes)
