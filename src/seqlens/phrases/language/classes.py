"""Word classes by the exchange algorithm (Kneser and Ney 1993; Martin, Liermann and Ney 1998).

Words move between classes to raise the likelihood of a class bigram model: Σ n(c, d) log n(c, d) - 2 Σ n(c) log n(c).
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int32, Int64

from seqlens.phrases.kernels import inner, kernel
from seqlens.phrases.language.model import END, RESERVED
from seqlens.phrases.sentences import Sentences, pair_keys, unpair

_PASSES = 8
_FIRST = len(RESERVED)  # the reserved words keep classes of their own


class _Neighbours(NamedTuple):
    starts: Int64[np.ndarray, " word+1"]
    words: Int32[np.ndarray, " bigram"]
    counts: Int64[np.ndarray, " bigram"]


def word_classes(sentences: Sentences, words: int, count: int) -> Int32[np.ndarray, " word"]:
    text = np.insert(sentences.words, sentences.starts, END)
    frequency = np.bincount(text[1:], minlength=words)
    by_frequency = _FIRST + np.argsort(-frequency[_FIRST:], kind="stable")
    classes = np.arange(words, dtype=np.int32)
    classes[by_frequency] = _FIRST + np.arange(len(by_frequency)) % count
    size = _FIRST + count
    bigrams = np.bincount(classes[text[:-1]] * size + classes[text[1:]], minlength=size**2).reshape(size, size)
    after, before = _neighbours(text[:-1], text[1:], words), _neighbours(text[1:], text[:-1], words)
    small = np.arange(1 << 14)
    table, totals = small * np.log(np.maximum(small, 1)), bigrams.sum(axis=0)
    for _ in range(_PASSES):
        _exchange(by_frequency, after, before, classes, bigrams, totals, table, np.zeros((4, size), np.int64))
    return classes


def _neighbours(word: Int32[np.ndarray, " token"], other: Int32[np.ndarray, " token"], words: int) -> _Neighbours:
    keys, counts = np.unique(pair_keys(word, other), return_counts=True)
    word, other = unpair(keys)
    return _Neighbours(np.searchsorted(word, np.arange(words + 1)), other, counts)


@kernel
def _exchange(
    order: Int64[np.ndarray, " movable"],
    after: _Neighbours,
    before: _Neighbours,
    classes: Int32[np.ndarray, " word"],
    bigrams: Int64[np.ndarray, "class class"],
    totals: Int64[np.ndarray, " class"],
    table: Float64[np.ndarray, " small"],
    room: Int64[np.ndarray, "4 class"],
) -> None:
    following, preceding, followers, predecessors = room[0], room[1], room[2], room[3]
    for word in order:
        kinds_after, repeats = _by_class(word, after, classes, following, followers)
        kinds_before, _ = _by_class(word, before, classes, preceding, predecessors)
        frequency, best, best_gain = following.sum() + repeats, classes[word], -math.inf
        _shift(bigrams, best, following, preceding, repeats, -1)
        totals[best] -= frequency
        for c in range(_FIRST, len(totals)):
            gain = _growth(bigrams[c, c], following[c] + preceding[c] + repeats, table)
            gain -= 2 * _growth(totals[c], frequency, table)
            for d in followers[:kinds_after]:
                gain += _growth(bigrams[c, d], following[d], table) * (d != c)
            for d in predecessors[:kinds_before]:
                gain += _growth(bigrams[d, c], preceding[d], table) * (d != c)
            if gain > best_gain:
                best, best_gain = c, gain
        classes[word] = best
        _shift(bigrams, best, following, preceding, repeats, 1)
        totals[best] += frequency


@inner
def _by_class(
    word: int,
    neighbours: _Neighbours,
    classes: Int32[np.ndarray, " word"],
    counts: Int64[np.ndarray, " class"],
    present: Int64[np.ndarray, " class"],
) -> tuple[int, int]:
    """Count the word's neighbours by class. Returns how many classes have any, and how often it is beside itself."""
    counts[:] = 0
    kinds = repeats = 0
    for index in range(neighbours.starts[word], neighbours.starts[word + 1]):
        other = neighbours.words[index]
        if other == word:
            repeats = neighbours.counts[index]
            continue
        if counts[classes[other]] == 0:
            present[kinds] = classes[other]
            kinds += 1
        counts[classes[other]] += neighbours.counts[index]
    return kinds, repeats


@inner
def _shift(
    bigrams: Int64[np.ndarray, "class class"],
    c: int,
    following: Int64[np.ndarray, " class"],
    preceding: Int64[np.ndarray, " class"],
    repeats: int,
    sign: int,
) -> None:
    bigrams[c, c] += sign * repeats
    for d in range(len(following)):
        bigrams[c, d] += sign * following[d]
        bigrams[d, c] += sign * preceding[d]


@inner
def _growth(count: int, more: int, table: Float64[np.ndarray, " small"]) -> float:
    """How much n log n grows."""
    if count + more < len(table):
        return table[count + more] - table[count]
    return (count + more) * math.log(count + more) - count * math.log(max(count, 1))
