"""Word classes by the exchange algorithm (Kneser and Ney 1993; Martin, Liermann and Ney 1998).

Words move between classes to raise the likelihood of a class bigram model: Σ n(c, d) log n(c, d) - 2 Σ n(c) log n(c).
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int32, Int64

from seqlens.phrases.arrays import pack_pairs, unpack_pairs
from seqlens.phrases.kernels import kernel, kernel_helper
from seqlens.phrases.language.model import END, RESERVED
from seqlens.phrases.sentences import Sentences

_PASSES = 8
_NUM_RESERVED = len(RESERVED)  # the reserved words keep classes of their own
_N_LOG_N_TABLE_SIZE = 1 << 14


class _Neighbours(NamedTuple):
    """The words that stand on one side of each word. Those of word w are at `starts[w] : starts[w + 1]`."""

    starts: Int64[np.ndarray, " word+1"]
    words: Int32[np.ndarray, " bigram"]
    counts: Int64[np.ndarray, " bigram"]  # how often each stands there

    @staticmethod
    def of(words: Int32[np.ndarray, " n"], neighbours: Int32[np.ndarray, " n"], vocab_size: int) -> "_Neighbours":
        keys, counts = np.unique(pack_pairs(words, neighbours), return_counts=True)
        sorted_words, their_neighbours = unpack_pairs(keys)
        starts = np.searchsorted(sorted_words, np.arange(vocab_size + 1))
        return _Neighbours(starts, their_neighbours, counts)


def word_classes(sentences: Sentences, vocab_size: int, num_classes: int) -> Int32[np.ndarray, " word"]:
    """Cluster the vocabulary, and return the class of each word. The first classes are those of the reserved words."""
    text = np.insert(sentences.words, sentences.starts, END)
    left = text[:-1]
    right = text[1:]
    successors = _Neighbours.of(left, right, vocab_size)
    predecessors = _Neighbours.of(right, left, vocab_size)

    # To begin with, the words are dealt out to the classes in order of frequency.
    frequencies = np.bincount(right, minlength=vocab_size)
    words_by_frequency = _NUM_RESERVED + np.argsort(-frequencies[_NUM_RESERVED:], kind="stable")
    classes = np.arange(vocab_size, dtype=np.int32)
    classes[words_by_frequency] = _NUM_RESERVED + np.arange(len(words_by_frequency)) % num_classes

    size = _NUM_RESERVED + num_classes
    bigram_counts = np.bincount(classes[left] * size + classes[right], minlength=size**2).reshape(size, size)
    class_counts = bigram_counts.sum(axis=0)
    n = np.arange(_N_LOG_N_TABLE_SIZE)
    n_log_n = n * np.log(np.maximum(n, 1))
    for _ in range(_PASSES):
        scratch = np.zeros((4, size), np.int64)
        _exchange(words_by_frequency, successors, predecessors, classes, bigram_counts, class_counts, n_log_n, scratch)
    return classes


@kernel
def _exchange(
    words: Int64[np.ndarray, " movable"],
    successors: _Neighbours,
    predecessors: _Neighbours,
    classes: Int32[np.ndarray, " word"],
    bigram_counts: Int64[np.ndarray, "class class"],
    class_counts: Int64[np.ndarray, " class"],
    n_log_n: Float64[np.ndarray, " n"],
    scratch: Int64[np.ndarray, "4 class"],
) -> None:
    """Make one pass: take each word out of its class, and put it into the class that raises the likelihood most.

    Args:
        words: The words that may move, in the order in which they are tried.
        successors: The words that follow each word.
        predecessors: The words that precede each word.
        classes: The class of each word. It is updated, as are the two arrays of counts.
        bigram_counts: n(c, d), how often a word of class c is followed by one of class d.
        class_counts: n(c), how often a word of class c occurs.
        n_log_n: A table of n log n for small n.
        scratch: Space for the counts and the lists of the classes on each side of one word.
    """
    counts_after = scratch[0]
    counts_before = scratch[1]
    classes_after = scratch[2]
    classes_before = scratch[3]
    for word in words:
        num_after, repeats = _count_neighbour_classes(word, successors, classes, counts_after, classes_after)
        num_before, _ = _count_neighbour_classes(word, predecessors, classes, counts_before, classes_before)
        frequency = counts_after.sum() + repeats
        best_class = classes[word]
        _update_bigram_counts(bigram_counts, best_class, counts_after, counts_before, repeats, -1)
        class_counts[best_class] -= frequency

        best_gain = -math.inf
        for c in range(_NUM_RESERVED, len(class_counts)):
            gain = _n_log_n_gain(bigram_counts[c, c], counts_after[c] + counts_before[c] + repeats, n_log_n)
            gain -= 2 * _n_log_n_gain(class_counts[c], frequency, n_log_n)
            # The bigram (c, c) is counted above, so it is masked out here.
            for d in classes_after[:num_after]:
                gain += _n_log_n_gain(bigram_counts[c, d], counts_after[d], n_log_n) * (d != c)
            for d in classes_before[:num_before]:
                gain += _n_log_n_gain(bigram_counts[d, c], counts_before[d], n_log_n) * (d != c)
            if gain > best_gain:
                best_class = c
                best_gain = gain

        classes[word] = best_class
        _update_bigram_counts(bigram_counts, best_class, counts_after, counts_before, repeats, 1)
        class_counts[best_class] += frequency


@kernel_helper
def _count_neighbour_classes(
    word: int,
    neighbours: _Neighbours,
    classes: Int32[np.ndarray, " word"],
    counts: Int64[np.ndarray, " class"],
    seen_classes: Int64[np.ndarray, " class"],
) -> tuple[int, int]:
    """Count a word's neighbours by class into `counts`, and list the classes that have any in `seen_classes`.

    Returns:
        The number of classes listed, and how often the word is its own neighbour, which `counts` leaves out.
    """
    counts[:] = 0
    num_seen = 0
    repeats = 0
    for index in range(neighbours.starts[word], neighbours.starts[word + 1]):
        neighbour = neighbours.words[index]
        if neighbour == word:
            repeats = neighbours.counts[index]
            continue
        neighbour_class = classes[neighbour]
        if counts[neighbour_class] == 0:
            seen_classes[num_seen] = neighbour_class
            num_seen += 1
        counts[neighbour_class] += neighbours.counts[index]
    return num_seen, repeats


@kernel_helper
def _update_bigram_counts(
    bigram_counts: Int64[np.ndarray, "class class"],
    c: int,
    counts_after: Int64[np.ndarray, " class"],
    counts_before: Int64[np.ndarray, " class"],
    repeats: int,
    sign: int,
) -> None:
    """Add one word's bigrams to class c if `sign` is 1, or take them out of it if `sign` is -1."""
    bigram_counts[c, c] += sign * repeats
    for d in range(len(counts_after)):
        bigram_counts[c, d] += sign * counts_after[d]
        bigram_counts[d, c] += sign * counts_before[d]


@kernel_helper
def _n_log_n_gain(count: int, added: int, n_log_n: Float64[np.ndarray, " n"]) -> float:
    """Return how much n log n grows when n goes from `count` to `count + added`."""
    new_count = count + added
    if new_count < len(n_log_n):
        return n_log_n[new_count] - n_log_n[count]
    return new_count * math.log(new_count) - count * math.log(max(count, 1))
