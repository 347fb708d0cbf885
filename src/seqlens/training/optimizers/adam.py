"""Adam (Kingma and Ba 2015), for dense weights and for the used rows of a sparse embedding table.

mean   ← β₁ mean + (1 − β₁) grad
square ← β₂ square + (1 − β₂) grad²
weight ← weight − rate · (mean / (1 − β₁ᵗ)) / (√(square / (1 − β₂ᵗ)) + ε)
"""

from typing import final

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.optim.adam import adam

from seqlens.training.config import TrainingConfig
from seqlens.training.optimizers.base import UpdateRule


def fused_adam(
    weights: list[Tensor],
    grads: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    steps: list[Tensor],
    config: TrainingConfig,
    learning_rate: float,
) -> None:
    """Take one step of Adam with torch's fused kernel. It changes the weights, moments and step counts in place."""
    adam(
        weights,
        grads,
        exp_avgs=means,
        exp_avg_sqs=squares,
        max_exp_avg_sqs=[],
        state_steps=steps,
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
    """Adam for dense weights of any shape."""

    def _initial_state(self) -> dict[str, Tensor]:
        self._means = [torch.zeros_like(weight) for weight in self.weights]
        self._squares = [torch.zeros_like(weight) for weight in self.weights]
        self._steps = [weight.new_zeros(()) for weight in self.weights]

        state = {}
        for name, tensors in (("mean", self._means), ("square", self._squares), ("steps", self._steps)):
            for index, tensor in enumerate(tensors):
                state[f"{name}/{index}"] = tensor
        return state

    def update(self, grads: list[Tensor], step: int, learning_rate: float) -> None:
        fused_adam(self.weights, grads, self._means, self._squares, self._steps, self.config, learning_rate)


class LazyAdam:
    """Adam for one large embedding table. A step touches only the rows that have a gradient, and their moments."""

    def __init__(self, table: Float[Tensor, "token width"], config: TrainingConfig) -> None:
        self._table = table
        self._config = config
        self.state = {"mean": torch.zeros_like(table), "square": torch.zeros_like(table)}

    def take_rows(self) -> Float[Tensor, "used width"]:
        """Return a copy of the rows that have a gradient, with that gradient, to be clipped and decayed as a weight."""
        grad = self._table.grad
        assert grad is not None
        self._table.grad = None
        # The gradient is dense under DistributedDataParallel and on MPS.
        grad = grad.coalesce() if grad.is_sparse else grad.to_sparse(1)

        is_used = grad.values().any(dim=1)
        self._row_ids = grad.indices()[0, is_used]
        self._rows = self._table[self._row_ids]
        self._rows.grad = grad.values()[is_used]
        return self._rows

    def update(self, step: int, learning_rate: float) -> None:
        """Update the rows that `take_rows` last returned, and write them and their moments back."""
        assert self._rows.grad is not None
        mean = self.state["mean"][self._row_ids]
        square = self.state["square"][self._row_ids]
        steps_taken = self._rows.new_full((), step - 1)
        fused_adam([self._rows], [self._rows.grad], [mean], [square], [steps_taken], self._config, learning_rate)

        self._table[self._row_ids] = self._rows
        self.state["mean"][self._row_ids] = mean
        self.state["square"][self._row_ids] = square


def sparse_weights(network: nn.Module) -> dict[int, Tensor]:
    """Return the network's embedding tables that have sparse gradients, each under its `id`."""
    tables: dict[int, Tensor] = {}
    for module in network.modules():
        if isinstance(module, nn.Embedding) and module.sparse:
            tables[id(module.weight)] = module.weight
    return tables
