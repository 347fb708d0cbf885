"""The vectors of a whole sample without their padding, and their components."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.components import ComponentSums, Fit
from seqlens.analysis.occurrences import Occurrences
from seqlens.analysis.paths import LEAST_FRACTION_OF_EXAMPLES
from seqlens.analysis.sites import Placed

TINY = 1e-12


@dataclass(frozen=True)
class Text:
    """The tokens of all the examples, one example after another."""

    ids: Int[Tensor, " token"]
    positions: Int[Tensor, " token"]
    ordinary: Bool[Tensor, " token"]
    labels: dict[int, str]

    @cached_property
    def starts(self) -> Int[Tensor, " example"]:
        return (self.positions == 0).nonzero()[:, 0]

    @cached_property
    def lengths(self) -> Int[Tensor, " example"]:
        return self.starts.diff(append=torch.tensor([len(self.ids)]))

    @cached_property
    def examples(self) -> Int[Tensor, " token"]:
        return (self.positions == 0).cumsum(0) - 1

    @cached_property
    def usual_length(self) -> int:
        """The positions that enough examples reach."""
        return int((self.positions.bincount() >= LEAST_FRACTION_OF_EXAMPLES * len(self.starts)).sum())

    @cached_property
    def commonest(self) -> list[tuple[int, int]]:
        """The id and the count of each ordinary token."""
        ids, counts = self.ids[self.ordinary].unique(return_counts=True)
        return sorted(zip(ids.tolist(), counts.tolist(), strict=True), key=lambda pair: -pair[1])

    def step_means(self, values: Float[Tensor, " token"]) -> Float[Tensor, " position"]:
        return (self.positions.bincount(values) / self.positions.bincount())[: self.usual_length]


@dataclass(frozen=True)
class States:
    """A vector at each token. Components are fitted on these same vectors, with position counted from the start."""

    text: Text
    vectors: Float[Tensor, "token width"]

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    @property
    def path(self) -> Float[Tensor, "position width"]:
        """The temporal components of the usual positions."""
        return self.temporal[: self.text.usual_length]

    @property
    def temporal(self) -> Float[Tensor, "position width"]:
        return self._fit.table[: self._fit.positions, 0]

    def input_components(self, ids: list[int]) -> Float[Tensor, "id width"]:
        return self._fit.table[self._fit.positions + self._fit.row_of_token[ids], 0]

    def parts(self, rows: Int[Tensor, " row"]) -> Float[Tensor, "row 3 width"]:
        """The temporal, input and delta components of some tokens."""
        return self._fit.split(self.vectors[rows, None, None], self._places.select(rows))[:, 0, :, 0]

    @property
    def _places(self) -> Placed:
        return Placed(self.text.ids[:, None], self.text.positions[None, :, None])

    @cached_property
    def _fit(self) -> Fit:
        occurrences, count = Occurrences(), len(self.vectors)
        slots = occurrences.add(self._places, torch.ones(count, 1, dtype=torch.bool), torch.zeros(count).long())
        sums = ComponentSums(occurrences, 1, self.width)
        sums.add(self.vectors[:, None, None], slots)
        return sums.fit()


def degrees(left: Tensor, right: Tensor) -> Tensor:
    """The angles between vectors along the last axis."""
    return torch.cosine_similarity(left, right, dim=-1).clamp(-1, 1).acos().rad2deg()
