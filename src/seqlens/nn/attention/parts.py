"""The two halves of attention. Each gets its state from the step before, None at first, and returns the next."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from jaxtyping import Bool, Float
from torch import Tensor, nn

from seqlens.core.registry import Part
from seqlens.core.steppable import Tree


class Lookup(NamedTuple):
    """One or more consecutive queries, the first at position `step`, and all the keys."""

    queries: Float[Tensor, "batch head query width"]
    keys: Float[Tensor, "batch head key width"]
    mask: Bool[Tensor, "#batch 1 #query key"]
    step: int


class Score(nn.Module, ABC):
    bilinear: ClassVar[bool] = False  # the logits are the dot products of prepared queries and keys
    timeless: ClassVar[bool] = False  # uses neither step nor state, so that a beam's hypotheses can share the keys

    def prepare_queries(self, queries: Tensor) -> Tensor:
        return queries

    def prepare_keys(self, keys: Tensor) -> Tensor:
        """Work that is done once for a source, not at every step."""
        return keys

    @abstractmethod
    def forward(self, lookup: Lookup, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]: ...


class ScoreConfig(Part, ABC):
    needs_equal_widths: ClassVar[bool] = False

    @abstractmethod
    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        """The widths are those of one head."""


class Weighting(nn.Module, ABC):
    softmax: ClassVar[bool] = False  # the weights are the softmax of the masked logits
    timeless: ClassVar[bool] = False

    @abstractmethod
    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: Lookup, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        """Weights that are zero outside the mask. They need not sum to one."""


class WeightingConfig(Part, ABC):
    @abstractmethod
    def build(self, heads: int, query_width: int) -> Weighting: ...
