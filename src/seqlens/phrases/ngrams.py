"""Numbering every run of words in some sentences, for language models and phrase tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

from seqlens.phrases.sentences import Sentences, pair_keys


class Level(NamedTuple):
    """The distinct n-grams of one length. Numbers run on from level to level, and 0 is the empty n-gram."""

    first: int  # the number of this level's first n-gram
    keys: Int64[np.ndarray, " ngram"]  # sorted: the number of the n-gram without its last word, and that word
    at: Int32[np.ndarray, " token"]  # the n-gram that starts at each token; -1 if the sentence ends too soon


def ngram_levels(sentences: Sentences, longest: int, words: int) -> Iterator[Level]:
    """The first level has all the `words`, seen or not."""
    room = np.repeat(sentences.starts[1:], sentences.lengths) - np.arange(len(sentences.words))
    level = Level(1, np.arange(words, dtype=np.int64), sentences.words + 1)
    yield level
    for length in range(2, longest + 1):
        starts, first = np.flatnonzero(room >= length), level.first + len(level.keys)
        keys, numbers = np.unique(
            pair_keys(level.at[starts], sentences.words[starts + length - 1]), return_inverse=True
        )
        at = np.full(len(room), -1, np.int32)
        at[starts] = first + numbers
        level = Level(first, keys, at)
        yield level
