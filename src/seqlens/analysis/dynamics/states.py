"""The tokens and vectors of a whole sample, laid end to end without padding, and their components."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.decomposition.components import ComponentFit, ComponentSums
from seqlens.analysis.decomposition.occurrences import Occurrences
from seqlens.analysis.decomposition.paths import MIN_FRACTION_OF_EXAMPLES
from seqlens.analysis.layers import TokenPositions
from seqlens.core.trace import Tokens


@dataclass(frozen=True)
class FlatTokens:
    """The tokens of all the examples, one example after another."""

    ids: Int[Tensor, " token"]
    positions: Int[Tensor, " token"]  # within the token's example
    ordinary: Bool[Tensor, " token"]  # false for special tokens and a prefix
    labels: dict[int, str]  # by id

    @staticmethod
    def from_batches(batches: Sequence[Tokens]) -> "FlatTokens":
        ids = torch.cat([tokens.ids[tokens.mask] for tokens in batches])
        labels = []
        for tokens in batches:
            for row in tokens.labels:
                labels += row
        return FlatTokens(
            ids,
            positions=torch.cat([tokens.mask.nonzero()[:, 1] for tokens in batches]),
            ordinary=torch.cat([tokens.ordinary[tokens.mask] for tokens in batches]),
            labels=dict(zip(ids.tolist(), labels, strict=True)),
        )

    @cached_property
    def starts(self) -> Int[Tensor, " example"]:
        """The index of each example's first token."""
        return (self.positions == 0).nonzero()[:, 0]

    @cached_property
    def lengths(self) -> Int[Tensor, " example"]:
        return self.starts.diff(append=torch.tensor([len(self.ids)]))

    @cached_property
    def example_of_token(self) -> Int[Tensor, " token"]:
        return (self.positions == 0).cumsum(0) - 1

    @cached_property
    def num_common_positions(self) -> int:
        """The number of positions that enough examples reach for a mean to be reliable."""
        return int((self.positions.bincount() >= MIN_FRACTION_OF_EXAMPLES * len(self.starts)).sum())

    @cached_property
    def most_common(self) -> list[tuple[int, int]]:
        """The id and the count of each ordinary token, from the most frequent down."""
        ids, counts = self.ids[self.ordinary].unique(return_counts=True)
        return sorted(zip(ids.tolist(), counts.tolist(), strict=True), key=lambda pair: -pair[1])

    def labels_of(self, ids: Int[Tensor, " time"]) -> list[str]:
        return [self.labels[token] for token in ids.tolist()]

    def mean_by_position(self, values: Float[Tensor, " token"]) -> Float[Tensor, " position"]:
        """Average one value for each token over the examples, at each of the common positions."""
        means = self.positions.bincount(values) / self.positions.bincount()
        return means[: self.num_common_positions]


@dataclass(frozen=True)
class FlatStates:
    """A vector h at each of some tokens, with its components h = μ(t) + χ(x) + Δ.

    As in the paper, the components are fitted on these same vectors, with position counted from the start.
    """

    tokens: FlatTokens
    vectors: Float[Tensor, "token width"]

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    @property
    def temporal(self) -> Float[Tensor, "position width"]:
        """μ(t) at every position that occurs."""
        return self._fit.table[: self._fit.num_positions, 0]

    @property
    def temporal_path(self) -> Float[Tensor, "position width"]:
        """μ(t) at the positions that enough examples reach."""
        return self.temporal[: self.tokens.num_common_positions]

    def input_components(self, ids: list[int]) -> Float[Tensor, "id width"]:
        """Return χ(x) for some token ids."""
        return self._fit.table[self._fit.num_positions + self._fit.row_of_token[ids], 0]

    def components(self, rows: Int[Tensor, " row"]) -> Float[Tensor, "row 3 width"]:
        """Return the temporal, input and delta components of some of the vectors."""
        return self._fit.split(self.vectors[rows, None, None], self._positions.select(rows))[:, 0, :, 0]

    @property
    def _positions(self) -> TokenPositions:
        # The fitting takes batches, so each token stands for an example of one step, with one head.
        return TokenPositions(self.tokens.ids[:, None], self.tokens.positions[None, :, None])

    @cached_property
    def _fit(self) -> ComponentFit:
        mask = torch.ones(len(self.vectors), 1, dtype=torch.bool)
        folds = torch.zeros(len(self.vectors), dtype=torch.long)
        occurrences = Occurrences()
        groups = occurrences.add(self._positions, mask, folds)
        sums = ComponentSums(occurrences, num_heads=1, width=self.width)
        sums.add(self.vectors[:, None, None], groups)
        return sums.fit()
