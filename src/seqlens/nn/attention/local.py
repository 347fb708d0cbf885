"""Attention within a window (Luong, Pham and Manning 2015, section 3.2)."""

from typing import final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor

from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, HeadMaps, Weighting, WeightingConfig, masked_softmax
from seqlens.nn.linear import in_full_precision


@final
class LocalM(Weighting):
    """The softmax over [t − D, t + D]. Once t is past the last key, the window stays there."""

    def __init__(self, radius: int) -> None:
        super().__init__()
        self.radius = radius

    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        steps = torch.arange(lookup.step, lookup.step + logits.shape[2], device=logits.device)
        distances = _distances(steps[:, None].minimum(lookup.mask.sum(dim=-1, keepdim=True) - 1), logits)
        return masked_softmax(logits, lookup.mask & (distances <= self.radius)), None


@final
class LocalP(Weighting):
    """The softmax over [p − D, p + D] times exp(−(s − p)² / 2σ²), with p = S σ(vᵀ tanh(W q)) and σ = D / 2."""

    stateless = True

    def __init__(self, radius: int, heads: int, width: int) -> None:
        super().__init__()
        self.radius = radius
        self.hidden, self.vector = HeadMaps(heads, width, width), HeadMaps(heads, width, 1)

    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        share = in_full_precision(self.vector(self.hidden(lookup.queries).tanh())).sigmoid()
        distances = _distances(lookup.mask.sum(dim=-1, keepdim=True) * share, logits)
        weights = masked_softmax(logits, lookup.mask & (distances <= self.radius))
        return weights * (-2 * (distances / self.radius).square()).exp(), None


def _distances(centres: Tensor, logits: Tensor) -> Tensor:
    return (torch.arange(logits.shape[-1], device=logits.device) - centres).abs()


class LocalMConfig(WeightingConfig):
    """A softmax over the keys near the output's own position (Luong et al. 2015)."""

    kind: str = "local-m"
    radius: PositiveInt = 10
    """D: keys on each side of the centre."""

    def build(self, heads: int, query_width: int) -> Weighting:
        return LocalM(self.radius)


class LocalPConfig(LocalMConfig):
    """A softmax over the keys near a predicted position, times a Gaussian around it (Luong et al. 2015)."""

    kind: str = "local-p"

    def build(self, heads: int, query_width: int) -> Weighting:
        return LocalP(self.radius, heads, query_width)


class LocalConfig(LocalPConfig):
    """Another name for `local-p`."""

    kind: str = "local"
