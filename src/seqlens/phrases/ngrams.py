"""Giving an id to every distinct n-gram of some sentences, for the language models and the phrase table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

from seqlens.phrases.arrays import pack_pairs
from seqlens.phrases.sentences import Sentences


class NgramLevel(NamedTuple):
    """The distinct n-grams of one length: a level of a trie. Ids run on across levels, and 0 is the empty n-gram."""

    first_id: int  # the n-gram with `keys[k]` has the id `first_id + k`
    keys: Int64[np.ndarray, " ngram"]  # sorted pairs: the id of the n-gram without its last word, and that word
    id_at: Int32[np.ndarray, " token"]  # the n-gram that starts at each token; -1 if the sentence ends too soon


def ngram_levels(sentences: Sentences, max_length: int, vocab_size: int) -> Iterator[NgramLevel]:
    """Yield the n-grams of each length from 1 to `max_length`. The 1-grams are the whole vocabulary, seen or not."""
    sentence_ends = np.repeat(sentences.starts[1:], sentences.lengths)
    tokens_left = sentence_ends - np.arange(len(sentences.words))
    level = NgramLevel(1, np.arange(vocab_size, dtype=np.int64), sentences.words + 1)
    yield level
    for length in range(2, max_length + 1):
        starts = np.flatnonzero(tokens_left >= length)
        last_words = sentences.words[starts + length - 1]
        keys, key_indices = np.unique(pack_pairs(level.id_at[starts], last_words), return_inverse=True)
        first_id = level.first_id + len(level.keys)
        id_at = np.full(len(tokens_left), -1, np.int32)
        id_at[starts] = first_id + key_indices
        level = NgramLevel(first_id, keys, id_at)
        yield level
