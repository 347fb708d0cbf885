"""Adam (Kingma and Ba 2015)."""

from typing import final

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from seqlens.training.config import TrainingConfig
from seqlens.training.optimizers.base import UpdateRule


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
class Adam(UpdateRule):
    def _first_state(self) -> dict[str, Tensor]:
        self._means = [torch.zeros_like(weight) for weight in self.weights]
        self._squares = [torch.zeros_like(weight) for weight in self.weights]
        self._steps = [weight.new_zeros(()) for weight in self.weights]
        lists = {"mean": self._means, "square": self._squares, "steps": self._steps}
        return {f"{name}/{n}": tensor for name, tensors in lists.items() for n, tensor in enumerate(tensors)}

    def update(self, gradients: list[Tensor], step: int, learning_rate: float) -> None:
        fused_adam(self.weights, gradients, self._means, self._squares, self._steps, self.config, learning_rate)


def sparse_weights(network: nn.Module) -> dict[int, Tensor]:
    """By their `id`."""
    return {
        id(each.weight): each.weight for each in network.modules() if isinstance(each, nn.Embedding) and each.sparse
    }


class LazyTable:
    def __init__(self, table: Tensor, config: TrainingConfig) -> None:
        self._table, self._config = table, config
        self.state = {"mean": torch.zeros_like(table), "square": torch.zeros_like(table)}

    def take_rows(self) -> Tensor:
        """A copy of the rows that have a gradient, with that gradient, to be clipped and decayed like any weight."""
        assert self._table.grad is not None
        gradient = self._table.grad.coalesce() if self._table.grad.is_sparse else self._table.grad.to_sparse(1)
        used = gradient.values().any(dim=1)
        self._table.grad, self._used = None, gradient.indices()[0, used]
        self._rows = self._table[self._used]
        self._rows.grad = gradient.values()[used]
        return self._rows

    def update(self, step: int, learning_rate: float) -> None:
        """Move the rows last taken, and put them back."""
        assert self._rows.grad is not None
        mean, square = (moment[self._used] for moment in self.state.values())
        steps = self._rows.new_full((), step - 1)
        fused_adam([self._rows], [self._rows.grad], [mean], [square], [steps], self._config, learning_rate)
        for whole, rows in zip((self._table, *self.state.values()), (self._rows, mean, square), strict=True):
            whole[self._used] = rows
