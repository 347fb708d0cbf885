"""How scores become weights."""

from typing import final

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.core.registry import Registry
from seqlens.core.steppable import Tree
from seqlens.nn.attention.parts import Lookup, Weighting, WeightingConfig


@final
class Soft(Weighting):
    """α = softmax(a) over the keys (Bahdanau et al. 2015)."""

    softmax = True
    timeless = True

    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: Lookup, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        return torch.where(lookup.mask, logits, -torch.inf).softmax(dim=-1), None


class SoftConfig(WeightingConfig):
    kind: str = "soft"

    def build(self, heads: int, query_width: int) -> Weighting:
        return Soft()


WEIGHTINGS = Registry[WeightingConfig](SoftConfig)
