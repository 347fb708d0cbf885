"""The base class of the update rules. A new optimiser is a subclass with an entry in `OPTIMIZERS`."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from seqlens.training.config import TrainingConfig


class UpdateRule(ABC):
    """Updates a group of weights from their gradients. Clipping and weight decay have been done by then.

    Attributes:
        weights: The weights of the group, which all have the same `group_key`.
        config: The `training` table of the configuration.
        compute_type: The dtype for matrix products.
        state: All that the rule remembers between steps. Checkpoints are saved from these tensors and restored into
            them, so they must be changed in place and must keep their names.
    """

    state_copies = 2  # about how many tensors as large as a weight its state takes

    def __init__(self, weights: list[Tensor], config: TrainingConfig, compute_type: torch.dtype) -> None:
        self.weights = weights
        self.config = config
        self.compute_type = compute_type
        self.state = self._initial_state()

    @staticmethod
    def group_key(weight: Tensor) -> tuple[int, ...]:
        """Return a key that is equal for weights which can be updated as one batch. By default, all can."""
        return ()

    @abstractmethod
    def _initial_state(self) -> dict[str, Tensor]:
        """Make the tensors of `state`, as they are before the first step."""

    @abstractmethod
    def update(self, grads: list[Tensor], step: int, learning_rate: float) -> None:
        """Change the weights in place.

        Args:
            grads: The gradient of each weight, in the weight's shape. They may be overwritten.
            step: The number of this step, from 1.
            learning_rate: The learning rate of this step.
        """
