"""The two halves of attention. Each gets its state from the step before, None at first, and returns the next."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from seqlens.core.hooks import SITES, Site
from seqlens.core.registry import Part
from seqlens.core.steppable import Tree
from seqlens.nn.linear import Linear


class AttentionInputs(NamedTuple):
    """One or more consecutive queries, the first at position `step`, and all the keys.

    Each query sees the keys from the first up to some point. In a decoder's self-attention they grow in number.
    """

    queries: Float[Tensor, "batch head query width"]
    keys: Float[Tensor, "batch head key width"]
    mask: Bool[Tensor, "#batch 1 #query key"]
    step: int


class AttentionPartConfig(Part, ABC):
    sites: ClassVar[tuple[Site, ...]] = SITES  # where it can work
    why_not_elsewhere: ClassVar[str] = ""


class Score(nn.Module, ABC):
    bilinear: ClassVar[bool] = False  # the logits are the dot products of prepared queries and keys
    stateless: ClassVar[bool] = False  # uses neither step nor state, so that a beam's hypotheses can share the keys
    pointwise: ClassVar[bool] = False  # timeless, and a prepared key's logit depends on no other key
    normalized = False  # the weighting has a gain of its own, so a last vector should give only a direction

    def prepare_queries(self, queries: Tensor) -> Tensor:
        return queries

    def prepare_keys(self, keys: Tensor, mask: Bool[Tensor, "#batch 1 #query seen"]) -> Tensor:
        """Work that is done once for a source, not at every step."""
        return keys

    @abstractmethod
    def forward(self, lookup: AttentionInputs, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]: ...


class ScoreConfig(AttentionPartConfig):
    needs_equal_widths: ClassVar[bool] = False

    @abstractmethod
    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        """The widths are those of one head."""


class Weighting(nn.Module, ABC):
    softmax: ClassVar[bool] = False  # the weights are the softmax of the masked logits
    stateless: ClassVar[bool] = False
    has_gain: ClassVar[bool] = False

    @abstractmethod
    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        """Weights that are zero outside the mask. They need not sum to one."""

    @property
    def seeks(self) -> bool:
        """Whether one step can now be taken with `seek`, which scores only some of the keys."""
        return False

    def seek(
        self, logits_at: Callable[[Tensor], Tensor], lengths: Int[Tensor, "rows head"], state: Tree
    ) -> tuple[Int[Tensor, "rows head"], Tree]:
        """The one key with weight 1, or a position past the last. `logits_at` takes positions [rows, head, few]."""
        raise NotImplementedError


class WeightingConfig(AttentionPartConfig):
    @abstractmethod
    def build(self, heads: int, query_width: int) -> Weighting:
        """The width is that of one head's prepared queries."""


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, logits, -torch.inf).softmax(dim=-1)


class HeadMaps(nn.ModuleList):
    def __init__(self, heads: int, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(Linear(inputs, outputs, bias=bias) for _ in range(heads))

    def forward(self, heads: Float[Tensor, "batch head time inputs"]) -> Float[Tensor, "batch head time outputs"]:
        if len(self) == 1:
            return self[0](heads)
        return torch.stack([layer(head) for layer, head in zip(self, heads.unbind(1), strict=True)], dim=1)
