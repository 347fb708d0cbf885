"""Muon (Jordan et al. 2024), which orthogonalises the Nesterov momentum of each matrix.

mean   ← β₁ mean + (1 − β₁) grad
weight ← weight − rate · 0.2 √max(rows, columns) · orthogonalize(β₁ mean + (1 − β₁) grad)
"""

from typing import final

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.training.optimizers.base import UpdateRule

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5
_ADAM_RMS = 0.2  # the update is scaled to Adam's, so that one learning rate serves both (Liu et al. 2025)


def orthogonalize(matrices: Float[Tensor, "count rows columns"]) -> Float[Tensor, "count rows columns"]:
    """Bring every singular value near 1, by Newton-Schulz iteration. It is cheapest with no more rows than columns."""
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        # X ← a X + (b G + c G²) X, where G = X Xᵀ
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x


@final
class Muon(UpdateRule):
    """Muon for a group of matrices that have one shape, up to transposition."""

    state_copies = 1

    @staticmethod
    def group_key(weight: Tensor) -> tuple[int, ...]:
        return tuple(sorted(weight.shape))

    def _initial_state(self) -> dict[str, Tensor]:
        return {f"mean/{index}": torch.zeros_like(weight) for index, weight in enumerate(self.weights)}

    def update(self, grads: list[Tensor], step: int, learning_rate: float) -> None:
        means = list(self.state.values())
        torch._foreach_lerp_(means, grads, 1 - self.config.beta1)
        torch._foreach_lerp_(grads, means, self.config.beta1)  # overwrites `grads` with the Nesterov momentum

        wide_views = [_wide_view(grad) for grad in grads]
        updates = orthogonalize(torch.stack([view.to(self.compute_type) for view in wide_views]))
        torch._foreach_copy_(wide_views, list(updates))  # the views write each update into `grads`

        longer_side = updates.shape[2]
        torch._foreach_add_(self.weights, grads, alpha=-learning_rate * _ADAM_RMS * longer_side**0.5)


def _wide_view(matrix: Tensor) -> Tensor:
    """Return the matrix or its transpose, whichever has no more rows than columns."""
    rows, columns = matrix.shape
    if rows > columns:
        return matrix.T
    return matrix
