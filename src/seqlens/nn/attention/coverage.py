"""Two ways of spreading attention over a source: coverage (See et al. 2017) and the doubly stochastic penalty."""

from typing import final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from seqlens.nn.auxiliary_losses import AuxiliaryLoss, add_auxiliary_loss, ramp


@final
class Coverage(nn.Module):
    """Tracks the weight cⱼ that each key has had so far (See, Liu and Manning 2017, section 2.3).

    The score sees kⱼ + cⱼ w in place of the key, and the loss gains λ Σⱼ min(αⱼ, cⱼ). With the additive score that is
    the paper's vᵀ tanh(W q + U k + w c).

    Args:
        heads: The number of heads.
        key_width: The width of one head's prepared keys.
        loss_weight: λ.
        loss_from: The share of the training after which the loss applies.
    """

    def __init__(self, heads: int, key_width: int, loss_weight: float, loss_from: float = 0) -> None:
        super().__init__()
        self.vector = nn.Parameter(torch.zeros(heads, 1, key_width))
        self.loss_weight = loss_weight
        self.loss_from = loss_from

    def extend(self, coverage: Tensor | None, keys: Tensor) -> Float[Tensor, "batch head 1 key"]:
        """Return the coverage of all the keys, with zeros for those that are new since the last step."""
        batch, heads, key_count, _ = keys.shape
        if coverage is None:
            return keys.new_zeros(batch, heads, 1, key_count)
        return F.pad(coverage, (0, key_count - coverage.shape[3]))

    def mark_keys(self, keys: Tensor, coverage: Float[Tensor, "batch head 1 key"]) -> Tensor:
        """Return kⱼ + cⱼ w for each key."""
        return keys + coverage.mT * self.vector

    def update(
        self, coverage: Float[Tensor, "batch head 1 key"], weights: Float[Tensor, "batch head 1 key"], step: int
    ) -> Float[Tensor, "batch head 1 key"]:
        """Add the loss for one step's weights, and return the coverage that includes them."""
        loss_weight = self.loss_weight * ramp(self.loss_from, self.loss_from)
        overlap = weights.minimum(coverage).sum(dim=3).mean(dim=1)
        add_auxiliary_loss(AuxiliaryLoss("coverage", loss_weight * overlap, step))
        return coverage + weights


def doubly_stochastic_penalty(
    weights: Float[Tensor, "batch target source"],
    target_mask: Bool[Tensor, "batch target"],
    source_mask: Bool[Tensor, "batch source"],
) -> Float[Tensor, ""]:
    """Return Σⱼ (1 − Σₜ αₜⱼ)² over the batch, which asks each source position to get a total weight of one.

    See Xu et al. 2015, section 4.2.1.
    """
    totals = (weights.float() * target_mask[..., None]).sum(dim=1)
    return ((1 - totals).square() * source_mask).sum()
