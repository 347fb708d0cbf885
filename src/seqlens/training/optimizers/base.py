"""What every update rule does."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from seqlens.training.config import TrainingConfig


class UpdateRule(ABC):
    """Updates weights that share a `batch_key`. All that it remembers is in `state`, and is changed in place."""

    def __init__(self, weights: list[Tensor], config: TrainingConfig, compute_type: torch.dtype) -> None:
        self.weights, self.config, self.compute_type = weights, config, compute_type
        self.state = self._first_state()

    @staticmethod
    def batch_key(weight: Tensor) -> tuple[int, ...]:
        return ()

    @abstractmethod
    def _first_state(self) -> dict[str, Tensor]: ...

    @abstractmethod
    def update(self, gradients: list[Tensor], step: int, learning_rate: float) -> None:
        """The gradients may be overwritten."""
