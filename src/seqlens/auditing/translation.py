"""Tables of which tokens go together across a pair, in both directions. A row is judged without its block.

The model is IBM Model 2 with a pull towards the diagonal (Dyer, Chahuneau and Smith 2013). The two directions are
trained to agree (Liang, Taskar and Klein 2006), so they share one table of counts.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int, Int64

from seqlens.auditing.counts import Counts
from seqlens.phrases.arrays import concat_ranges, pack_pairs
from seqlens.phrases.sentences import Sentences

_ITERATIONS = 5
_TENSIONS = (0.0, 2.0, 4.0, 8.0, 16.0, -4.0, -16.0)  # a negative one suits a target in the reverse order
_UNLINKED = 0.1  # the share of a token's probability that comes from its frequency alone
_PSEUDO_COUNT = 1.0
_LINK_FLOOR = 0.05  # a link that only one direction believes in still counts for this much


class Grid(NamedTuple):
    """A cell for each source token and target token of the same pair.

    Attributes:
        tokens: The index of each cell's source token among all source tokens, and likewise of its target token.
        rows: The pair of each cell.
        places: Where each of the two tokens stands in its text, from 0 to 1.
    """

    tokens: tuple[Int64[np.ndarray, " cell"], Int64[np.ndarray, " cell"]]
    rows: Int64[np.ndarray, " cell"]
    places: tuple[Float64[np.ndarray, " cell"], Float64[np.ndarray, " cell"]]

    @staticmethod
    def of(source: Sentences, target: Sentences) -> "Grid":
        rows_of_targets = target.sentence_indices()
        widths = source.lengths[rows_of_targets]
        sources = concat_ranges(source.starts[rows_of_targets], widths)
        targets = np.repeat(np.arange(len(target.words)), widths)
        return Grid((sources, targets), rows_of_targets[targets], (_places(source)[sources], _places(target)[targets]))

    def nearness(self, tension: float) -> Float64[np.ndarray, " cell"]:
        source_places, target_places = self.places
        if tension < 0:
            target_places = 1 - target_places
        return np.exp(-abs(tension) * np.abs(source_places - target_places))


class Explained(NamedTuple):
    """How well the other side of its pair explains each token of one side."""

    near: Float64[np.ndarray, " token"]  # its probability, with the pull towards the diagonal
    anywhere: Float64[np.ndarray, " token"]  # its probability, with no pull
    linked: Float64[np.ndarray, " token"]  # the share of its occurrences that were linked to tokens of this pair
    usual: Float64[np.ndarray, " token"]  # its probability by frequency alone
    times: Float64[np.ndarray, " token"]  # how often the other rows have it


class TranslationTable:
    """Counts of the links between source and target tokens.

    Args:
        source: The sources. Each ends with an end token, so none is empty.
        target: Their targets, likewise.
        blocks: The block of each pair, as in `Counts`.

    Attributes:
        tension: How strongly links keep to the diagonal in this data.
    """

    def __init__(self, source: Sentences, target: Sentences, blocks: Int[np.ndarray, " pair"]) -> None:
        sides = (source, target)
        grid = Grid.of(source, target)
        words = [side.words[tokens] for side, tokens in zip(sides, grid.tokens, strict=True)]
        keys = pack_pairs(*words)
        _, word_pairs = np.unique(keys, return_inverse=True)
        usual = [np.bincount(side.words)[side.words] / len(side.words) for side in sides]

        self.tension = 0.0
        nearness = np.ones(len(keys))
        links = 1 / (source.lengths * target.lengths)[grid.rows]
        for iteration in range(_ITERATIONS):
            together = np.bincount(word_pairs, links)[word_pairs]
            given_other = [together / np.bincount(other, links)[other] for other in reversed(words)]
            if iteration == _ITERATIONS // 2:
                self.tension = _likeliest_tension(grid, given_other[1])
                nearness = grid.nearness(self.tension)
            from_source, from_target = (
                _posteriors(grid.tokens[side], given_other[side], nearness, usual[side]) for side in (0, 1)
            )
            links = from_source * from_target + _LINK_FLOOR * (from_source + from_target)

        self._links = Counts(keys, blocks[grid.rows], links)
        self._sizes = [len(side.words) for side in sides]
        self._counts = []
        self._totals = []
        for side, tokens in zip(sides, grid.tokens, strict=True):
            token_blocks = blocks[side.sentence_indices()]
            self._counts.append(Counts(side.words, token_blocks))
            self._totals.append(Counts(side.words, token_blocks, np.bincount(tokens, links)))

    def explain(
        self, source: Sentences, target: Sentences, blocks: Int[np.ndarray, " pair"], grid: Grid
    ) -> tuple[Explained, Explained]:
        """Return how well the source's tokens are explained, and how well the target's are."""
        sides = (source, target)
        keys = pack_pairs(source.words[grid.tokens[0]], target.words[grid.tokens[1]])
        together = self._links.without(keys, blocks[grid.rows])
        nearness = grid.nearness(self.tension)
        token_blocks = [blocks[side.sentence_indices()] for side in sides]
        totals = [self._totals[side].without(sides[side].words, token_blocks[side]) for side in (0, 1)]

        def explained(side: int) -> Explained:
            tokens = grid.tokens[side]
            count = self._counts[side].without(sides[side].words, token_blocks[side])
            usual = (count + 0.5) / self._sizes[side]
            other_totals = totals[1 - side][grid.tokens[1 - side]]
            given_other = (together + _PSEUDO_COUNT * usual[tokens]) / (other_totals + _PSEUDO_COUNT)
            near = _mixture(tokens, given_other, nearness, usual)
            anywhere = _mixture(tokens, given_other, np.ones(len(tokens)), usual)
            linked = np.minimum(np.bincount(tokens, together) / (totals[side] + _PSEUDO_COUNT), 1)
            return Explained(near, anywhere, linked, usual, count)

        return explained(0), explained(1)


def _places(sentences: Sentences) -> Float64[np.ndarray, " token"]:
    rows = sentences.sentence_indices()
    return (np.arange(len(rows)) - sentences.starts[rows] + 0.5) / sentences.lengths[rows]


def _mixture(tokens: np.ndarray, given_other: np.ndarray, nearness: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return the probability of each token of one side, given the whole of the other side."""
    linked = np.bincount(tokens, nearness * given_other) / np.bincount(tokens, nearness)
    return (1 - _UNLINKED) * linked + _UNLINKED * usual


def _posteriors(tokens: np.ndarray, given_other: np.ndarray, nearness: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return for each cell the chance that its token of one side comes from its token of the other."""
    totals = _mixture(tokens, given_other, nearness, usual) * np.bincount(tokens, nearness)
    return (1 - _UNLINKED) * nearness * given_other / totals[tokens]


def _likeliest_tension(grid: Grid, given_source: np.ndarray) -> float:
    tokens = grid.tokens[1]

    def log_likelihood(tension: float) -> float:
        nearness = grid.nearness(tension)
        return float(np.log(np.bincount(tokens, nearness * given_source) / np.bincount(tokens, nearness)).sum())

    return max(_TENSIONS, key=log_likelihood)
