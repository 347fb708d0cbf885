"""The alignment matrices of a corpus. Word pairs get their ids once, here, so that EM needs no hash table."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

from seqlens.phrases.arrays import pack_pairs, starts_from_lengths
from seqlens.phrases.kernels import kernel
from seqlens.phrases.sentences import Sentences

_CELLS_PER_BATCH = 500_000


class Grid(NamedTuple):
    """Sentence pairs, with a cell for each source word of a pair against each of its target words.

    A word pair is a source word and a target word that share a cell somewhere. Its id is its row in the t-table.
    """

    source: Sentences
    target: Sentences
    starts: Int64[np.ndarray, " sentence+1"]  # where each sentence pair's cells start; they are stored row by row
    cells: Int32[np.ndarray, " cell"]  # the id of the word pair in each cell
    pair_source: Int32[np.ndarray, " word_pair"]  # the source word of each word pair
    pair_target: Int32[np.ndarray, " word_pair"]  # the target word of each word pair

    @staticmethod
    def of(source: Sentences, target: Sentences) -> "Grid":
        """Lay out the cells of the sentence pairs, and give each distinct word pair an id."""
        starts = starts_from_lengths(source.lengths * target.lengths)
        cells = np.empty(starts[-1], np.int32)
        # There are at most as many word pairs as cells. Only the pages that are written to take up memory.
        pair_source = np.empty_like(cells)
        pair_target = np.empty_like(cells)
        grid = Grid(source, target, starts, cells, pair_source, pair_target)

        # Sorting (word, position) keys and keeping the positions is a stable argsort.
        tokens_by_word = np.sort(pack_pairs(source.words, np.arange(len(source.words)))) & 0xFFFFFFFF
        sentences = source.sentence_indices()[tokens_by_word]
        latest_pair = np.full(target.words.max(initial=0) + 1, -1, np.int32)
        num_pairs = _assign_pair_ids(grid, tokens_by_word, sentences, latest_pair)
        return grid._replace(pair_source=pair_source[:num_pairs].copy(), pair_target=pair_target[:num_pairs].copy())

    def batches(self) -> list[tuple[int, int]]:
        """Cut the sentence pairs into (first, end) ranges with about equal numbers of cells."""
        cell_boundaries = np.arange(_CELLS_PER_BATCH, self.starts[-1], _CELLS_PER_BATCH)
        boundaries = np.searchsorted(self.starts, cell_boundaries).tolist()
        return list(pairwise(sorted({0, *boundaries, self.source.size})))

    @property
    def max_length(self) -> int:
        """The length of the longest sentence on either side, and at least 1."""
        return int(max(self.source.lengths.max(initial=1), self.target.lengths.max(initial=1)))


@kernel
def _assign_pair_ids(
    grid: Grid,
    tokens_by_word: Int64[np.ndarray, " token"],
    sentences: Int64[np.ndarray, " token"],
    latest_pair: Int32[np.ndarray, " target_word"],
) -> int:
    """Fill the grid's `cells`, `pair_source` and `pair_target`, and return the number of word pairs.

    It takes one source word at a time, so that an array over the target words can say which pairs that word has.

    Args:
        grid: The grid to fill.
        tokens_by_word: The positions of all source tokens, sorted by their word.
        sentences: The sentence that each of those tokens is in.
        latest_pair: Scratch space for the id of the latest pair with each target word. It arrives as -1.
    """
    num_pairs = 0
    source_word = -1
    first_pair_of_word = 0
    for index in range(len(tokens_by_word)):
        token = tokens_by_word[index]
        sentence = sentences[index]
        if grid.source.words[token] != source_word:
            source_word = grid.source.words[token]
            first_pair_of_word = num_pairs
        target = grid.target.words[grid.target.starts[sentence] : grid.target.starts[sentence + 1]]
        row_start = grid.starts[sentence] + (token - grid.source.starts[sentence]) * len(target)
        for column in range(len(target)):
            target_word = target[column]
            if latest_pair[target_word] < first_pair_of_word:
                latest_pair[target_word] = num_pairs
                grid.pair_source[num_pairs] = source_word
                grid.pair_target[num_pairs] = target_word
                num_pairs += 1
            grid.cells[row_start + column] = latest_pair[target_word]
    return num_pairs
