"""Sentences as arrays of word ids, and the vocabulary that hands out the ids."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Int32, Int64

from seqlens.phrases.arrays import concat_ranges, starts_from_lengths


class Sentences(NamedTuple):
    """The word ids of many sentences in one flat array. Sentence n is `words[starts[n] : starts[n + 1]]`."""

    words: Int32[np.ndarray, " token"]
    starts: Int64[np.ndarray, " sentence+1"]

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Int64[np.ndarray, " sentence"]:
        return np.diff(self.starts)

    def sentence_indices(self) -> Int64[np.ndarray, " token"]:
        """Return the index of the sentence that each token belongs to."""
        return np.repeat(np.arange(self.size), self.lengths)

    def select(self, rows: Int[np.ndarray, " chosen"]) -> "Sentences":
        """Return a copy of the sentences with the given indices, in that order."""
        lengths = self.lengths[rows]
        positions = concat_ranges(self.starts[rows], lengths)
        return Sentences(self.words[positions], starts_from_lengths(lengths))

    def map_words(self, new_ids: Int[np.ndarray, " word"]) -> "Sentences":
        """Return the same sentences with each word id w replaced by `new_ids[w]`."""
        return Sentences(new_ids.astype(np.int32)[self.words], self.starts)


def concat_sentences(first: Sentences, second: Sentences) -> Sentences:
    """Return the sentences of `first` followed by those of `second`."""
    words = np.append(first.words, second.words)
    starts = np.append(first.starts, first.starts[-1] + second.starts[1:])
    return Sentences(words, starts)


class Vocabulary(dict[str, int]):
    """A mapping from words to ids that grows: `vocabulary[word]` gives a new word the next id.

    `get` and `in` add nothing. A trained system's vocabularies are shared by threads, and must be read only with those.
    """

    def __init__(self, words: Iterable[str] = ()) -> None:
        super().__init__((word, word_id) for word_id, word in enumerate(words))

    def __missing__(self, word: str) -> int:
        word_id = len(self)
        self[word] = word_id
        return word_id

    def encode(self, sentences: Iterable[Iterable[str]]) -> Sentences:
        """Turn tokenised sentences into ids, adding any new words to the vocabulary."""
        words = array("i")
        starts = array("q", [0])
        for sentence in sentences:
            words.extend(map(self.__getitem__, sentence))
            starts.append(len(words))
        return Sentences(np.array(words, np.int32), np.array(starts, np.int64))

    def ids(self, words: Iterable[str]) -> Int32[np.ndarray, " word"]:
        """Return the id of each word, adding any new words to the vocabulary."""
        return np.fromiter(map(self.__getitem__, words), np.int32)
