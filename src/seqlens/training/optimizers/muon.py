"""Muon (Jordan et al. 2024): Nesterov momentum, orthogonalised."""

from typing import final

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.training.optimizers.base import UpdateRule

_NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 5
_ADAM_RMS = 0.2  # the update is scaled to Adam's, so that one learning rate serves both (Liu et al. 2025)


def orthogonalize(matrices: Float[Tensor, "count rows columns"]) -> Float[Tensor, "count rows columns"]:
    """Bring every singular value near 1. It is cheapest with no more rows than columns."""
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for a, b, c in _NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


@final
class Muon(UpdateRule):
    @staticmethod
    def batch_key(weight: Tensor) -> tuple[int, ...]:
        return tuple(sorted(weight.shape))

    def _first_state(self) -> dict[str, Tensor]:
        return {f"mean/{n}": torch.zeros_like(weight) for n, weight in enumerate(self.weights)}

    def update(self, gradients: list[Tensor], step: int, learning_rate: float) -> None:
        means = list(self.state.values())
        torch._foreach_lerp_(means, gradients, 1 - self.config.beta1)
        torch._foreach_lerp_(gradients, means, self.config.beta1)
        wide = [gradient.T if len(gradient) > gradient.shape[1] else gradient for gradient in gradients]
        updates = orthogonalize(torch.stack([gradient.to(self.compute_type) for gradient in wide]))
        torch._foreach_copy_(wide, list(updates))
        torch._foreach_add_(self.weights, gradients, alpha=-learning_rate * _ADAM_RMS * updates.shape[2] ** 0.5)
