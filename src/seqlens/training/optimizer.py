"""AdamW (Loshchilov and Hutter 2019) and Muon (Jordan et al. 2024), over named tensors that safetensors can hold.

torch.optim's classes import the compiler, which adds over a second to every start, so its functions are used.
"""

from collections import defaultdict

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.optim.adam import adam

from seqlens.training.config import TrainingConfig

_NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 5
_ADAM_RMS = 0.2  # Muon's update is scaled to Adam's, so that one learning rate serves both (Liu et al. 2025)


def orthogonalize(matrices: Float[Tensor, "count rows columns"]) -> Float[Tensor, "count rows columns"]:
    """Bring every singular value near 1. It is cheapest with no more rows than columns."""
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for a, b, c in _NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Optimizer:
    def __init__(self, network: nn.Module, config: TrainingConfig, compute_type: torch.dtype) -> None:
        self._config, self._compute_type = config, compute_type
        self._parameters = dict(network.named_parameters())
        tables = {id(module.weight) for module in network.modules() if isinstance(module, nn.Embedding)}
        self._muon: dict[tuple[int, ...], list[str]] = defaultdict(list)
        self._adam: dict[float, list[str]] = defaultdict(list)
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"mean/{name}"] = torch.zeros_like(parameter)
            if config.optimizer == "muon" and parameter.ndim == 2 and id(parameter) not in tables:
                self._muon[tuple(sorted(parameter.shape))].append(name)
            else:
                self._adam[config.weight_decay if parameter.ndim == 2 else 0.0].append(name)
                self.state[f"square/{name}"] = torch.zeros_like(parameter)
                self.state[f"steps/{name}"] = torch.zeros((), device=parameter.device)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Clip the gradients, update the weights and clear the gradients."""
        if self._config.clip:
            nn.utils.clip_grad_norm_(self._parameters.values(), self._config.clip, foreach=True)
        for weight_decay, names in self._adam.items():
            self._adam_step(names, learning_rate, weight_decay)
        for names in self._muon.values():
            self._muon_step(names, learning_rate)
        for parameter in self._parameters.values():
            parameter.grad = None

    def _gather(self, names: list[str]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        weights: list[Tensor] = [self._parameters[name] for name in names]
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        return weights, gradients, [self.state[f"mean/{name}"] for name in names]

    def _adam_step(self, names: list[str], learning_rate: float, weight_decay: float) -> None:
        adam(
            *self._gather(names),
            exp_avg_sqs=[self.state[f"square/{name}"] for name in names],
            max_exp_avg_sqs=[],
            state_steps=[self.state[f"steps/{name}"] for name in names],
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=self._config.beta1,
            beta2=self._config.beta2,
            lr=learning_rate,
            weight_decay=weight_decay,
            eps=self._config.epsilon,
            maximize=False,
        )

    def _muon_step(self, names: list[str], learning_rate: float) -> None:
        """Nesterov momentum, orthogonalised. Matrices of one shape, or its transpose, go as one batch."""
        weights, gradients, means = self._gather(names)
        torch._foreach_lerp_(means, gradients, 1 - self._config.beta1)
        torch._foreach_lerp_(gradients, means, self._config.beta1)
        tall = [weight.shape[0] > weight.shape[1] for weight in weights]
        narrow = [gradient.to(self._compute_type) for gradient in gradients]
        updates = orthogonalize(torch.stack([g.T if flip else g for g, flip in zip(narrow, tall, strict=True)]))
        torch._foreach_copy_(gradients, [u.T if flip else u for u, flip in zip(updates, tall, strict=True)])
        torch._foreach_mul_(weights, 1 - learning_rate * self._config.weight_decay)
        torch._foreach_add_(weights, gradients, alpha=-learning_rate * _ADAM_RMS * updates.shape[2] ** 0.5)
