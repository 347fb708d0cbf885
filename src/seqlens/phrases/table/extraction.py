"""Extracting every phrase pair that is consistent with the word alignment (Och and Ney 2004).

A pair is consistent if it holds a link, and no link joins a word inside it to a word outside. All positions here count
tokens from the start of the corpus, and a span ends just after its last token.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64, Shaped

from seqlens.core.links import Links
from seqlens.phrases.arrays import starts_from_lengths
from seqlens.phrases.kernels import kernel, kernel_helper, thread_map
from seqlens.phrases.sentences import Sentences

# The orientations of lexicalised reordering: where a phrase's neighbour in the target stands in the source.
MONOTONE = 0  # beside it, on the same side
SWAP = 1  # beside it, on the other side
DISCONTINUOUS = 2  # anywhere else
NUM_ORIENTATIONS = 3

# One occurrence of a phrase pair in the corpus.
INSTANCE = np.dtype(
    [
        ("source", np.int32),  # the position of its first source token
        ("target", np.int32),  # the position of its first target token
        ("source_length", np.uint8),
        ("target_length", np.uint8),
        ("before", np.uint8),  # its orientation to what precedes it in the target
        ("after", np.uint8),  # its orientation to what follows it in the target
    ]
)
_SENTENCES_PER_BATCH = 2000


class Bitext(NamedTuple):
    """Word-aligned sentence pairs."""

    source: Sentences
    target: Sentences
    link_source: Int64[np.ndarray, " link"]  # the position of each link's source token in the corpus
    link_target: Int64[np.ndarray, " link"]  # the position of each link's target token in the corpus

    @staticmethod
    def of(source: Sentences, target: Sentences, links: Links) -> "Bitext":
        """Join sentences with links whose positions count from the start of their own pair."""
        pair_of_link = links.owners()
        link_source = source.starts[pair_of_link] + links.source
        link_target = target.starts[pair_of_link] + links.target
        return Bitext(source, target, link_source, link_target)

    def flipped(self) -> "Bitext":
        """Return the same pairs with the source and the target exchanged."""
        return Bitext(self.target, self.source, self.link_target, self.link_source)


class _LinkRange(NamedTuple):
    """For each token of one side, the first and the last token of the other side that it is linked to."""

    first: Int32[np.ndarray, " token"]  # the largest int32 for an unaligned token
    last: Int32[np.ndarray, " token"]  # -1 for an unaligned token

    @staticmethod
    def of_source(bitext: Bitext) -> "_LinkRange":
        num_tokens = len(bitext.source.words)
        first = np.full(num_tokens, np.iinfo(np.int32).max, np.int32)
        last = np.full(num_tokens, -1, np.int32)
        link_target = bitext.link_target.astype(np.int32)
        np.minimum.at(first, bitext.link_source, link_target)
        np.maximum.at(last, bitext.link_source, link_target)
        return _LinkRange(first, last)


class _SentencePair(NamedTuple):
    """Where one sentence pair lies in the corpus, with the links of the whole corpus."""

    source_bounds: tuple[int, int]  # the start and the end of its source
    target_bounds: tuple[int, int]
    source_links: _LinkRange
    target_links: _LinkRange


def extract_phrase_pairs(bitext: Bitext, max_length: int) -> Shaped[np.ndarray, " instance"]:
    """Return an `INSTANCE` for each occurrence of a consistent phrase pair with at most `max_length` tokens a side."""
    source_links = _LinkRange.of_source(bitext)
    target_links = _LinkRange.of_source(bitext.flipped())
    batch_starts = range(0, bitext.source.size, _SENTENCES_PER_BATCH)

    def extract_batch(batch: int, out: Shaped[np.ndarray, " instance"]) -> int:
        first = batch_starts[batch]
        end = min(first + _SENTENCES_PER_BATCH, bitext.source.size)
        source_starts = bitext.source.starts[first : end + 1]
        target_starts = bitext.target.starts[first : end + 1]
        return _extract(source_starts, target_starts, source_links, target_links, max_length, out)

    # A kernel cannot allocate, so a first pass only counts the instances and a second one writes them.
    batches = range(len(batch_starts))
    counts = thread_map(lambda batch: extract_batch(batch, np.empty(0, INSTANCE)), batches)
    offsets = starts_from_lengths(np.array(counts))
    instances = np.empty(offsets[-1], INSTANCE)
    thread_map(lambda batch: extract_batch(batch, instances[offsets[batch] :]), batches)
    return instances


@kernel
def _extract(
    source_starts: Int64[np.ndarray, " sentence+1"],
    target_starts: Int64[np.ndarray, " sentence+1"],
    source_links: _LinkRange,
    target_links: _LinkRange,
    max_length: int,
    out: Shaped[np.ndarray, " instance"],
) -> int:
    """Extract the phrase pairs of some sentences, and return how many there are.

    Args:
        source_starts: Where each of the sources starts in the corpus, and where the last one ends.
        target_starts: The same for the targets.
        source_links: The target tokens that each source token of the corpus is linked to.
        target_links: The source tokens that each target token of the corpus is linked to.
        max_length: The most tokens that either side of a phrase pair may have.
        out: Receives as many of the instances as fit.
    """
    count = 0
    for sentence in range(len(source_starts) - 1):
        source_bounds = (source_starts[sentence], source_starts[sentence + 1])
        target_bounds = (target_starts[sentence], target_starts[sentence + 1])
        sentence_pair = _SentencePair(source_bounds, target_bounds, source_links, target_links)
        for start in range(source_bounds[0], source_bounds[1]):
            # The first and the last target token that the source span from `start` to `end` is linked to.
            first_linked = target_bounds[1]
            last_linked = -1
            for end in range(start + 1, min(start + max_length, source_bounds[1]) + 1):
                first_linked = min(first_linked, source_links.first[end - 1])
                last_linked = max(last_linked, source_links.last[end - 1])
                if last_linked < 0 or last_linked - first_linked >= max_length:
                    continue
                if not _links_stay_inside(target_links, first_linked, last_linked + 1, start, end):
                    continue

                # Unaligned tokens may join the target phrase at either edge.
                for target_start in range(first_linked, max(last_linked - max_length, target_bounds[0] - 1), -1):
                    if target_start < first_linked and target_links.last[target_start] >= 0:
                        break
                    for target_end in range(last_linked + 1, min(target_start + max_length, target_bounds[1]) + 1):
                        if target_end > last_linked + 1 and target_links.last[target_end - 1] >= 0:
                            break
                        if count < len(out):
                            instance = out[count]
                            instance["source"] = start
                            instance["target"] = target_start
                            instance["source_length"] = end - start
                            instance["target_length"] = target_end - target_start
                            instance["before"] = _orientation(sentence_pair, start, end, target_start - 1, -1)
                            instance["after"] = _orientation(sentence_pair, start, end, target_end, 1)
                        count += 1
    return count


@kernel_helper
def _links_stay_inside(target_links: _LinkRange, target_start: int, target_end: int, start: int, end: int) -> bool:
    """Return whether all links of a target span lead into the source span from `start` to `end`."""
    for token in range(target_start, target_end):
        if target_links.first[token] < start or target_links.last[token] >= end:
            return False
    return True


@kernel_helper
def _orientation(sentence_pair: _SentencePair, start: int, end: int, neighbour: int, step: int) -> int:
    """Return a phrase pair's orientation to the target token beside it.

    This is the word-based model of Koehn et al. 2005, but it looks past unaligned tokens.

    Args:
        sentence_pair: The sentence pair that the phrase pair is in.
        start: The start of the source phrase.
        end: The end of the source phrase.
        neighbour: The position beside the target phrase.
        step: -1 if that position is before the phrase, and 1 if it is after.
    """
    source_bounds, target_bounds, source_links, target_links = sentence_pair
    while target_bounds[0] <= neighbour < target_bounds[1] and target_links.last[neighbour] < 0:
        neighbour += step

    # The edges of the target sentence count as linked to the edges of the source sentence.
    if neighbour < target_bounds[0]:
        first_linked = last_linked = source_bounds[0] - 1
    elif neighbour >= target_bounds[1]:
        first_linked = last_linked = source_bounds[1]
    else:
        first_linked = target_links.first[neighbour]
        last_linked = target_links.last[neighbour]

    if step > 0:
        if _reaches_over_unaligned(source_links, end, first_linked, 1):
            return MONOTONE
        if _reaches_over_unaligned(source_links, start - 1, last_linked, -1):
            return SWAP
    else:
        if _reaches_over_unaligned(source_links, start - 1, last_linked, -1):
            return MONOTONE
        if _reaches_over_unaligned(source_links, end, first_linked, 1):
            return SWAP
    return DISCONTINUOUS


@kernel_helper
def _reaches_over_unaligned(links: _LinkRange, token: int, goal: int, step: int) -> bool:
    """Return whether steps from `token` arrive at `goal` without passing an aligned token."""
    while (goal - token) * step > 0 and links.last[token] < 0:
        token += step
    return token == goal
