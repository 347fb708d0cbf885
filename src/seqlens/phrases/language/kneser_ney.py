"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), as in KenLM (Heafield et al. 2013)."""

from itertools import pairwise

import numpy as np
from jaxtyping import Float64, Int

from seqlens.phrases.language.model import END, START, LanguageModel
from seqlens.phrases.ngrams import ngram_levels
from seqlens.phrases.sentences import Sentences, spread, starts_of, unpair

_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
_NEVER = -99 * np.log(10)  # what ARPA files give the start token


def estimate(sentences: Sentences, order: int, words: int) -> LanguageModel:
    """p(w | h) = (a(hw) - D) / a(h·) + γ(h) p(w | h without its first word), down to a uniform choice of `words`.

    The count a is of occurrences at the top order and after the start token, and otherwise of distinct words before.
    """
    keys, shorter, counts = _count(_framed(sentences), order, words)
    sizes = np.array([len(level) for level in keys])
    bounds = 1 + starts_of(sizes)
    context, word = unpair(np.concatenate([[0], *keys]))
    continuations = np.bincount(shorter, minlength=len(counts))
    counts = np.where(continuations > 0, continuations, counts)  # nothing precedes the start or extends the top order
    counts[1 + START] = 0

    probability, backoff = np.zeros(len(counts)), np.ones(len(counts))
    probability[0] = 1 / (words - 1)
    for first, last in pairwise(bounds):
        own, contexts = counts[first:last], context[first:last]
        discounted = discounts(own)
        totals = np.bincount(contexts, own, minlength=first)
        seen = totals > 0
        backoff[:first][seen] = np.bincount(contexts, discounted, minlength=first)[seen] / totals[seen]
        lower = backoff[contexts] * probability[shorter[first:last]]
        probability[first:last] = (own - discounted) / np.maximum(totals[contexts], 1) + lower
    log_prob = np.log(probability)
    log_prob[1 + START], backoff[0] = _NEVER, 1
    return LanguageModel(
        context, word, log_prob.astype(np.float32), np.log(backoff).astype(np.float32), sizes[sizes > 0]
    )


def discounts(counts: Int[np.ndarray, " item"]) -> Float64[np.ndarray, " item"]:
    """D_k = k - (k + 1) Y n_(k+1) / n_k, with Y = n_1 / (n_1 + 2 n_2), for counts of 1, 2, and 3 or more."""
    n = np.bincount(np.minimum(counts, 5), minlength=6)
    by_count = np.array(_FALLBACK_DISCOUNTS)
    if n[1:5].all():
        k = np.arange(1, 4)
        estimated = k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]
        if (estimated > 0).all():
            by_count[1:] = estimated
    return by_count[np.minimum(counts, 3)]


def _framed(sentences: Sentences) -> Sentences:
    starts = starts_of(sentences.lengths + 2)
    words = np.full(starts[-1], END, np.int32)
    words[starts[:-1]] = START
    words[spread(starts[:-1] + 1, sentences.lengths)] = sentences.words
    return Sentences(words, starts)


def _count(sentences: Sentences, order: int, words: int) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The keys of each level; and for each n-gram, that without its first word, and how often it occurs."""
    keys, shorter, counts = [], [np.zeros(1, np.int32)], [np.zeros(1, np.int64)]
    below = np.zeros(len(sentences.words) + 1, np.int32)
    for level in ngram_levels(sentences, order, words):
        starts = np.flatnonzero(level.at >= 0)
        numbers = level.at[starts] - level.first
        keys.append(level.keys)
        counts.append(np.bincount(numbers, minlength=len(level.keys)))
        shorter.append(np.zeros(len(level.keys), np.int32))
        shorter[-1][numbers] = below[starts + 1]
        below = level.at
    return keys, np.concatenate(shorter), np.concatenate(counts)
