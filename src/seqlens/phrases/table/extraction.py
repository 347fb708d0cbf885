"""Every pair of phrases that is consistent with the word links (Och and Ney 2004).

A pair is consistent if it holds a link, and no link joins a word inside it to a word outside.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64, Shaped

from seqlens.core.links import Links
from seqlens.phrases.kernels import in_threads, inner, kernel
from seqlens.phrases.sentences import Sentences, starts_of

MONOTONE, SWAP, DISCONTINUOUS = range(3)
# `source` and `target` are positions in the whole corpus. `before` and `after` say how the pair lies to its neighbours.
INSTANCE = np.dtype(
    [(name, np.int32) for name in ("source", "target")]
    + [(name, np.uint8) for name in ("source_length", "target_length", "before", "after")]
)
_SENTENCES_AT_ONCE = 2000


class Bitext(NamedTuple):
    """Linked sentences. Here a link's two words are positions in the whole corpus."""

    source: Sentences
    target: Sentences
    link_source: Int64[np.ndarray, " link"]
    link_target: Int64[np.ndarray, " link"]

    @staticmethod
    def of(source: Sentences, target: Sentences, links: Links) -> "Bitext":
        owners = links.owners()
        return Bitext(source, target, source.starts[owners] + links.source, target.starts[owners] + links.target)


class _Reach(NamedTuple):
    """The first and the last word that each word is linked to. Without a link, the last is -1."""

    first: Int32[np.ndarray, " token"]
    last: Int32[np.ndarray, " token"]

    @staticmethod
    def of(tokens: int, own: Int64[np.ndarray, " link"], other: Int64[np.ndarray, " link"]) -> "_Reach":
        reach = _Reach(np.full(tokens, np.iinfo(np.int32).max, np.int32), np.full(tokens, -1, np.int32))
        np.minimum.at(reach.first, own, other.astype(np.int32))
        np.maximum.at(reach.last, own, other.astype(np.int32))
        return reach


def extract(text: Bitext, longest: int) -> Shaped[np.ndarray, " instance"]:
    of_source = _Reach.of(len(text.source.words), text.link_source, text.link_target)
    of_target = _Reach.of(len(text.target.words), text.link_target, text.link_source)

    def fill(first: int, out: np.ndarray) -> int:
        last = min(first + _SENTENCES_AT_ONCE, text.source.size)
        return _extract(text.source.starts, text.target.starts, of_source, of_target, first, last, longest, out)

    firsts = range(0, text.source.size, _SENTENCES_AT_ONCE)
    bounds = starts_of(np.array(in_threads(lambda first: fill(first, np.empty(0, INSTANCE)), firsts)))
    instances = np.empty(bounds[-1], INSTANCE)
    in_threads(lambda index: fill(firsts[index], instances[bounds[index] :]), range(len(firsts)))
    return instances


@kernel
def _extract(
    source_starts: Int64[np.ndarray, " sentence+1"],
    target_starts: Int64[np.ndarray, " sentence+1"],
    of_source: _Reach,
    of_target: _Reach,
    first: int,
    last: int,
    longest: int,
    out: Shaped[np.ndarray, " instance"],
) -> int:
    """Returns how many pairs there are, and writes them if `out` has room."""
    count = 0
    for sentence in range(first, last):
        source, target = source_starts[sentence : sentence + 2], target_starts[sentence : sentence + 2]
        for start in range(source[0], source[1]):
            low, high = target[1], -1
            for end in range(start + 1, min(start + longest, source[1]) + 1):
                low, high = min(low, of_source.first[end - 1]), max(high, of_source.last[end - 1])
                if high < 0 or high - low >= longest or not _within(of_target, low, high + 1, start, end):
                    continue
                # Words without links may join the target phrase at either edge.
                for left in range(low, max(high - longest, target[0] - 1), -1):
                    if left < low and of_target.last[left] >= 0:
                        break
                    for right in range(high + 1, min(left + longest, target[1]) + 1):
                        if right > high + 1 and of_target.last[right - 1] >= 0:
                            break
                        if count < len(out):
                            pair = out[count]
                            pair["source"], pair["source_length"] = start, end - start
                            pair["target"], pair["target_length"] = left, right - left
                            pair["before"] = _orientation(
                                of_source, of_target, source, target, left - 1, -1, start - 1, end
                            )
                            pair["after"] = _orientation(of_source, of_target, source, target, right, 1, end, start - 1)
                        count += 1
    return count


@inner
def _within(reach: _Reach, first: int, last: int, start: int, end: int) -> bool:
    """Whether all links of the words from `first` to `last` lead to words from `start` to `end`."""
    for word in range(first, last):  # noqa: SIM110 (Numba has no generator expressions)
        if reach.first[word] < start or reach.last[word] >= end:
            return False
    return True


@inner
def _orientation(
    of_source: _Reach,
    of_target: _Reach,
    source: Int64[np.ndarray, " 2"],
    target: Int64[np.ndarray, " 2"],
    neighbour: int,
    step: int,
    in_order: int,
    swapped: int,
) -> int:
    """Whether the target word beside a phrase comes from the source word `in_order`, from `swapped`, or elsewhere.

    This is the word-based model of Koehn et al. 2005, but it looks past words without a link.
    """
    while target[0] <= neighbour < target[1] and of_target.last[neighbour] < 0:
        neighbour += step
    if target[0] <= neighbour < target[1]:
        low, high = of_target.first[neighbour], of_target.last[neighbour]
    else:
        low = high = source[1] if step > 0 else source[0] - 1
    if _only_unlinked(of_source, in_order, low if step > 0 else high, step):
        return MONOTONE
    return SWAP if _only_unlinked(of_source, swapped, high if step > 0 else low, -step) else DISCONTINUOUS


@inner
def _only_unlinked(reach: _Reach, word: int, goal: int, step: int) -> bool:
    """Whether steps from `word` arrive at `goal` without passing a linked word."""
    while (goal - word) * step > 0 and reach.last[word] < 0:
        word += step
    return word == goal
