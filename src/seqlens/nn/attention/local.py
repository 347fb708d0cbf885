"""Attention within a window (Luong, Pham and Manning 2015, section 3.2)."""

from typing import final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor

from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, PerHeadLinear, Weighting, WeightingConfig, masked_softmax
from seqlens.nn.linear import in_full_precision


@final
class LocalM(Weighting):
    """A softmax over the keys in [t − D, t + D] at step t. Once t is past the last key, the window stays there."""

    def __init__(self, radius: int) -> None:
        super().__init__()
        self.radius = radius

    def forward(
        self, logits: Float[Tensor, "batch head query key"], inputs: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        steps = torch.arange(inputs.step, inputs.step + logits.shape[2], device=logits.device)
        lengths = inputs.mask.sum(dim=-1, keepdim=True)
        centres = steps[:, None].minimum(lengths - 1)
        distances = _distances_from(centres, logits.shape[-1])
        return masked_softmax(logits, inputs.mask & (distances <= self.radius)), None


@final
class LocalP(Weighting):
    """A softmax over the keys in [p − D, p + D], times a Gaussian around the predicted position p.

    With S keys, p = S sigmoid(vᵀ tanh(W q)). The Gaussian is exp(−(s − p)² / 2σ²) at key s, with σ = D / 2.
    """

    stateless = True

    def __init__(self, radius: int, heads: int, width: int) -> None:
        super().__init__()
        self.radius = radius
        self.hidden = PerHeadLinear(heads, width, width)
        self.vector = PerHeadLinear(heads, width, 1)

    def forward(
        self, logits: Float[Tensor, "batch head query key"], inputs: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        hidden = self.hidden(inputs.queries).tanh()
        relative_centres = in_full_precision(self.vector(hidden)).sigmoid()
        lengths = inputs.mask.sum(dim=-1, keepdim=True)
        distances = _distances_from(lengths * relative_centres, logits.shape[-1])
        weights = masked_softmax(logits, inputs.mask & (distances <= self.radius))
        gaussian = (-2 * (distances / self.radius).square()).exp()
        return weights * gaussian, None


def _distances_from(centres: Tensor, key_count: int) -> Tensor:
    """Return how far each key is from the centres [..., 1], as [..., key]."""
    return (torch.arange(key_count, device=centres.device) - centres).abs()


class LocalMConfig(WeightingConfig):
    """A softmax over the keys near the output's own position (Luong et al. 2015)."""

    kind: str = "local-m"
    radius: PositiveInt = 10
    """D: how many keys the window has on each side of its centre."""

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
