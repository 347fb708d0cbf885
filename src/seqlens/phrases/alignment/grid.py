"""Every source word of a pair against every target word, with the word pairs numbered once so that EM needs no hash."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Int32, Int64

from seqlens.phrases.kernels import kernel
from seqlens.phrases.sentences import Sentences, starts_of

_CELLS_IN_BATCH = 500_000


class Grid(NamedTuple):
    source: Sentences
    target: Sentences
    starts: Int64[np.ndarray, " sentence+1"]  # of each pair's cells, which are stored row by row
    cells: Int32[np.ndarray, " cell"]  # the word pair in each cell
    pair_source: Int32[np.ndarray, " word_pair"]
    pair_target: Int32[np.ndarray, " word_pair"]

    @staticmethod
    def of(source: Sentences, target: Sentences) -> "Grid":
        starts = starts_of(source.lengths * target.lengths)
        cells = np.empty(starts[-1], np.int32)
        # Only the pages that are written to take up memory.
        pair_source, pair_target = np.empty_like(cells), np.empty_like(cells)
        grid = Grid(source, target, starts, cells, pair_source, pair_target)
        latest = np.full(target.words.max(initial=0) + 1, -1, np.int32)
        by_word = np.sort(source.words.astype(np.int64) << 32 | np.arange(len(source.words))) & 0xFFFFFFFF
        pairs = _number_pairs(grid, by_word, source.owners()[by_word], latest)
        return grid._replace(pair_source=pair_source[:pairs].copy(), pair_target=pair_target[:pairs].copy())

    def batches(self) -> list[tuple[int, int]]:
        """Ranges of sentences with about equal work."""
        bounds = np.searchsorted(self.starts, np.arange(_CELLS_IN_BATCH, self.starts[-1], _CELLS_IN_BATCH))
        edges = sorted({0, *bounds.tolist(), self.source.size})
        return list(pairwise(edges))

    @property
    def longest(self) -> int:
        return int(max(self.source.lengths.max(initial=1), self.target.lengths.max(initial=1)))


@kernel
def _number_pairs(
    grid: Grid,
    by_word: Int64[np.ndarray, " token"],
    sentences: Int64[np.ndarray, " token"],
    latest: Int32[np.ndarray, " target_word"],
) -> int:
    """One source word at a time, so that an array over the target words can say which pairs it already has."""
    pairs, first_of_word, word = 0, 0, -1
    for index in range(len(by_word)):
        token, sentence = by_word[index], sentences[index]
        if grid.source.words[token] != word:
            word, first_of_word = grid.source.words[token], pairs
        targets = grid.target.words[grid.target.starts[sentence] : grid.target.starts[sentence + 1]]
        row = grid.starts[sentence] + (token - grid.source.starts[sentence]) * len(targets)
        for column in range(len(targets)):
            other = targets[column]
            if latest[other] < first_of_word:
                latest[other] = pairs
                grid.pair_source[pairs], grid.pair_target[pairs] = word, other
                pairs += 1
            grid.cells[row + column] = latest[other]
    return pairs
