"""Optimisers over named tensors, which safetensors can hold.

torch.optim's classes import the compiler, which adds over a second to every start, so only its functions are used.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

from seqlens.training.config import TrainingConfig
from seqlens.training.optimizers.adam import Adam, LazyTable, sparse_weights
from seqlens.training.optimizers.base import UpdateRule
from seqlens.training.optimizers.muon import Muon
from seqlens.training.optimizers.soap import Soap

OPTIMIZERS: dict[str, type[UpdateRule]] = {"adam": Adam, "muon": Muon, "soap": Soap}


class Optimizer:
    """The chosen rule for the hidden matrices, and Adam for embeddings and vectors."""

    def __init__(self, network: nn.Module, config: TrainingConfig, compute_type: torch.dtype) -> None:
        self._config = config
        lazy = sparse_weights(network)
        self._lazy = [LazyTable(weight, config) for weight in lazy.values()]
        self._weights: list[Tensor] = [weight for weight in network.parameters() if id(weight) not in lazy]
        self._decayed = [weight for weight in self._weights if weight.ndim == 2]
        tables = {id(module.weight) for module in network.modules() if isinstance(module, nn.Embedding)}
        groups: dict[tuple[type[UpdateRule], tuple[int, ...]], list[Tensor]] = defaultdict(list)
        for weight in self._weights:
            rule = OPTIMIZERS[config.optimizer] if weight.ndim == 2 and id(weight) not in tables else Adam
            groups[rule, rule.batch_key(weight)].append(weight)
        self._rules = [rule(weights, config, compute_type) for (rule, _), weights in groups.items()]

    @property
    def state(self) -> dict[str, Tensor]:
        states = [each.state for each in self._rules] + [each.state for each in self._lazy]
        return {f"{n}/{name}": tensor for n, state in enumerate(states) for name, tensor in state.items()}

    @torch.no_grad()
    def step(self, step: int, learning_rate: float) -> None:
        """Clip the gradients, decay and update the weights, and clear the gradients. Steps count from 1."""
        rows = [table.take_rows() for table in self._lazy]
        weights = self._weights + rows
        if self._config.l2:  # a term of the loss, so its gradient is clipped with the rest
            for weight in weights:
                if weight.grad is not None:
                    weight.grad.add_(weight, alpha=2 * self._config.l2 * self._config.l2_decay ** (step - 1))
        if self._config.clip:
            nn.utils.clip_grad_norm_(weights, self._config.clip, foreach=weights[0].device.type != "mps")
        if self._config.weight_decay:
            torch._foreach_mul_(self._decayed + rows, 1 - learning_rate * self._config.weight_decay)
        for rule in self._rules:
            gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in rule.weights]
            rule.update(gradients, step, learning_rate)
        for table in self._lazy:
            table.update(step, learning_rate)
        for weight in self._weights:
            weight.grad = None
