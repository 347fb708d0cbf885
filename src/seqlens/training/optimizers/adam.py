"""Adam (Kingma and Ba 2015)."""

from typing import final

import torch
from torch import Tensor
from torch.optim.adam import adam

from seqlens.training.config import TrainingConfig
from seqlens.training.optimizers.rule import Rule


def fused_adam(
    weights: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    steps: list[Tensor],
    config: TrainingConfig,
    learning_rate: float,
) -> None:
    adam(
        weights,
        gradients,
        means,
        squares,
        [],
        steps,
        fused=True,
        amsgrad=False,
        beta1=config.beta1,
        beta2=config.beta2,
        lr=learning_rate,
        weight_decay=0.0,
        eps=config.epsilon,
        maximize=False,
    )


@final
class Adam(Rule):
    def _first_state(self) -> dict[str, Tensor]:
        self._means = [torch.zeros_like(weight) for weight in self.weights]
        self._squares = [torch.zeros_like(weight) for weight in self.weights]
        self._steps = [weight.new_zeros(()) for weight in self.weights]
        lists = {"mean": self._means, "square": self._squares, "steps": self._steps}
        return {f"{name}/{n}": tensor for name, tensors in lists.items() for n, tensor in enumerate(tensors)}

    def update(self, gradients: list[Tensor], step: int, learning_rate: float) -> None:
        fused_adam(self.weights, gradients, self._means, self._squares, self._steps, self.config, learning_rate)
