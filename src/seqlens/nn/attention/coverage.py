"""Coverage (See, Liu and Manning 2017, section 2.3), and its opposite."""

from typing import final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from seqlens.nn.auxiliary_losses import SideLoss, add_side_loss, ramp


@final
class Coverage(nn.Module):
    """cⱼ is the weight that key j has had so far. The score sees kⱼ + cⱼ w, and the loss gains λ Σⱼ min(αⱼ, cⱼ).

    With the additive score that is the paper's vᵀ tanh(W q + U k + w c).
    """

    def __init__(self, heads: int, key_width: int, loss_weight: float, loss_from: float = 0) -> None:
        super().__init__()
        self.vector = nn.Parameter(torch.zeros(heads, 1, key_width))
        self.loss_weight, self.loss_from = loss_weight, loss_from

    def so_far(self, covered: Tensor | None, keys: Tensor) -> Float[Tensor, "batch head 1 key"]:
        """Keys that are new have had no weight."""
        if covered is None:
            return keys.new_zeros(*keys.shape[:2], 1, keys.shape[2])
        return F.pad(covered, (0, keys.shape[2] - covered.shape[3]))

    def mark(self, keys: Tensor, covered: Float[Tensor, "batch head 1 key"]) -> Tensor:
        return keys + covered.mT * self.vector

    def add(
        self, weights: Float[Tensor, "batch head 1 key"], covered: Float[Tensor, "batch head 1 key"], step: int
    ) -> Float[Tensor, "batch head 1 key"]:
        weight = self.loss_weight * ramp(self.loss_from, self.loss_from)
        add_side_loss(SideLoss("coverage", weight * weights.minimum(covered).sum(dim=3).mean(dim=1), step))
        return covered + weights


def unevenness(
    weights: Float[Tensor, "batch target source"],
    targets: Bool[Tensor, "batch target"],
    sources: Bool[Tensor, "batch source"],
) -> Float[Tensor, ""]:
    """Σⱼ (1 − Σₜ αₜⱼ)², the doubly stochastic penalty (Xu et al. 2015, section 4.2.1)."""
    totals = (weights.float() * targets[..., None]).sum(dim=1)
    return ((1 - totals).square() * sources).sum()
