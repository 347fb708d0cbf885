"""Sentences as numbers."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Int32, Int64


class Sentences(NamedTuple):
    """Sentence n is `words[starts[n] : starts[n + 1]]`."""

    words: Int32[np.ndarray, " token"]
    starts: Int64[np.ndarray, " sentence+1"]

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Int64[np.ndarray, " sentence"]:
        return np.diff(self.starts)

    def owners(self) -> Int64[np.ndarray, " token"]:
        """The sentence of each token."""
        return np.repeat(np.arange(self.size), self.lengths)

    def select(self, rows: Int[np.ndarray, " chosen"]) -> "Sentences":
        lengths = self.lengths[rows]
        return Sentences(self.words[spread(self.starts[rows], lengths)], starts_of(lengths))

    def renamed(self, names: Int[np.ndarray, " word"]) -> "Sentences":
        return Sentences(names.astype(np.int32)[self.words], self.starts)


class Vocabulary(dict[str, int]):
    """Numbers each word when it is first looked up with []. `get` adds nothing."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        super().__init__((word, number) for number, word in enumerate(words))

    def __missing__(self, word: str) -> int:
        self[word] = number = len(self)
        return number

    def encode(self, sentences: Iterable[Iterable[str]]) -> Sentences:
        words, starts = array("i"), array("q", [0])
        for sentence in sentences:
            words.extend(map(self.__getitem__, sentence))
            starts.append(len(words))
        return Sentences(np.array(words, np.int32), np.array(starts, np.int64))

    def numbers(self, words: Iterable[str]) -> Int32[np.ndarray, " word"]:
        return np.fromiter(map(self.__getitem__, words), np.int32)


def starts_of(lengths: Int[np.ndarray, " run"]) -> Int64[np.ndarray, " run+1"]:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spread(starts: Int[np.ndarray, " run"], lengths: Int[np.ndarray, " run"]) -> Int64[np.ndarray, " position"]:
    """The positions of all the runs, one run after another."""
    offsets = starts_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def look_up(keys: Int64[np.ndarray, " key"], wanted: Int64[np.ndarray, " wanted"]) -> Int64[np.ndarray, " wanted"]:
    """The index of each wanted key among the sorted keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1)


def pair_keys(first: Int[np.ndarray, " n"], second: Int[np.ndarray, " n"]) -> Int64[np.ndarray, " n"]:
    """Two numbers as one, which sorts by the first."""
    return first.astype(np.int64) << 32 | second.astype(np.int64)


def unpair(keys: Int64[np.ndarray, " n"]) -> tuple[Int32[np.ndarray, " n"], Int32[np.ndarray, " n"]]:
    return (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)


def joined(first: Sentences, second: Sentences) -> Sentences:
    return Sentences(
        np.append(first.words, second.words), np.append(first.starts, first.starts[-1] + second.starts[1:])
    )
