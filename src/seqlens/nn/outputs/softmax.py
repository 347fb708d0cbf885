"""The full softmax, with label smoothing (Szegedy et al. 2016)."""

from typing import Any, final

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch
from seqlens.nn.linear import in_compute_type, linear, outer_sum, product
from seqlens.nn.outputs.base import Loss, Output, OutputConfig, Readout

_CHUNK_LOGITS = 1 << 21  # about what a processor's cache holds
_CHUNK_ROWS_AT_LEAST = 128


@final
class Softmax(Output):
    """p = softmax(E h + b)."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.table = table
        self.bias = nn.Parameter(torch.zeros(table.num_embeddings))

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        return _log_softmax(linear(readout.states, self.table.weight, self.bias))

    def loss(self, readout: Readout, batch: Batch, label_smoothing: float) -> Loss:
        assert batch.target is not None and batch.real_targets is not None
        states = readout.states.flatten(0, 1).index_select(0, batch.real_targets)
        targets = batch.target.flatten()[batch.real_targets]
        if states.is_cpu and torch.is_grad_enabled():
            loss, nll = _ChunkedLoss.apply(states, self.table.weight, self.bias, targets, label_smoothing)
        else:
            log_probs = _log_softmax(linear(states, self.table.weight, self.bias))
            loss, nll = smoothed_loss(log_probs, targets, label_smoothing)
        return Loss({"cross_entropy": loss}, nll.detach())


class SoftmaxConfig(OutputConfig):
    kind: str = "softmax"

    def build(self, table: nn.Embedding) -> Output:
        return Softmax(table)


def smoothed_loss(
    log_probs: Float[Tensor, "tokens vocabulary"], targets: Int[Tensor, " tokens"], smoothing: float
) -> tuple[Float[Tensor, ""], Float[Tensor, ""]]:
    """(1 − ε) NLL + ε · the cross-entropy with the uniform distribution; and the NLL alone."""
    nll = -log_probs.gather(1, targets[:, None]).sum()
    if smoothing == 0:
        return nll.clone(), nll
    return (1 - smoothing) * nll - smoothing / log_probs.shape[1] * log_probs.sum(), nll


def _log_softmax(logits: Tensor) -> Tensor:
    return logits.log_softmax(dim=-1, dtype=torch.promote_types(logits.dtype, torch.float32))


class _ChunkedLoss(torch.autograd.Function):
    """Takes the gradients of each chunk of rows at once, while its logits are in the cache, and keeps no logits."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        size = len(weight)
        rows = max(_CHUNK_ROWS_AT_LEAST, _CHUNK_LOGITS // size)
        for_states, for_weight, for_bias = [], torch.zeros_like(weight), torch.zeros_like(bias)
        loss, nll = bias.new_zeros(()), bias.new_zeros(())
        states, weight, bias = in_compute_type(states), in_compute_type(weight), in_compute_type(bias)
        for chunk, wanted in zip(states.split(rows), targets.split(rows), strict=True):
            log_probs = _log_softmax(product(chunk, weight, bias))
            chunk_loss, chunk_nll = smoothed_loss(log_probs, wanted, smoothing)
            loss += chunk_loss
            nll += chunk_nll
            # The gradient at the logits is the predicted distribution less the smoothed target.
            gradient = log_probs.exp_().sub_(smoothing / size) if smoothing else log_probs.exp_()
            gradient[torch.arange(len(wanted)), wanted] -= 1 - smoothing
            for_bias += gradient.sum(0)
            gradient = gradient.to(chunk.dtype)
            for_states.append(product(gradient, weight.T))
            for_weight += outer_sum(gradient, chunk)
        ctx.save_for_backward(torch.cat(for_states), for_weight, for_bias)
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in ctx.saved_tensors), None, None
