"""The full softmax, with label smoothing (Szegedy et al. 2016)."""

from typing import Any, final

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.batch import Batch
from seqlens.core.constants import PAD, START, UNKNOWN
from seqlens.nn.linear import add_outer_sum, in_compute_type, linear, product
from seqlens.nn.outputs.base import Loss, Output, OutputConfig, OutputDims, Readout

_CHUNK_LOGITS = 1 << 21  # about what a processor's cache holds
_CHUNK_ROWS_AT_LEAST = 128
_NEVER = -30.0


@final
class Softmax(Output):
    """p = softmax(E h + b)."""

    bias: Tensor

    def __init__(self, table: nn.Embedding, learns_bias: bool = True) -> None:
        super().__init__()
        self.table = table
        bias = torch.zeros(table.num_embeddings)
        if learns_bias:
            self.bias = nn.Parameter(bias)
        else:  # or the readouts would have to keep these tokens down, and would all lean one way
            self.register_buffer("bias", bias.index_fill(0, torch.tensor([PAD, UNKNOWN, START]), _NEVER))

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        return _log_softmax(linear(readout.states, self.table.weight, self.bias))

    def loss(self, readout: Readout, batch: Batch, label_smoothing: float) -> Loss:
        assert batch.target is not None and batch.real_targets is not None
        states = readout.states.flatten(0, 1).index_select(0, batch.real_targets)
        targets = batch.target.flatten()[batch.real_targets]
        return cross_entropy(states, self.table.weight, self.bias, targets, label_smoothing)


class SoftmaxConfig(OutputConfig):
    kind: str = "softmax"
    bias: bool = True
    """Without it the readouts alone give the logits, and the unknown token is never written."""

    def build(self, table: nn.Embedding, around: OutputDims) -> Output:
        return Softmax(table, self.bias)


def cross_entropy(states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float) -> Loss:
    if states.is_cpu and torch.is_grad_enabled():
        loss, nll = _ChunkedLoss.apply(states, weight, bias, targets, smoothing)
    else:
        log_probs = _log_softmax(linear(states, weight, bias))
        nll = -log_probs.gather(1, targets[:, None]).sum()
        loss = (1 - smoothing) * nll - smoothing * log_probs.mean(dim=1).sum()
    return Loss({"cross_entropy": loss}, nll.detach())


def _log_softmax(logits: Tensor) -> Tensor:
    return logits.log_softmax(dim=-1, dtype=torch.promote_types(logits.dtype, torch.float32))


class _ChunkedLoss(torch.autograd.Function):
    """Takes the gradients of each chunk of rows at once, while its logits are in the cache, and keeps no logits."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        rows = max(_CHUNK_ROWS_AT_LEAST, _CHUNK_LOGITS // len(weight))
        for_weight, for_bias = torch.zeros_like(weight), torch.zeros_like(bias)
        for_states, target_logits, target_probs = [], [], []
        narrow_weight, narrow_bias = in_compute_type(weight), in_compute_type(bias)
        for chunk, wanted in zip(in_compute_type(states).split(rows), targets[:, None].split(rows), strict=True):
            logits = product(chunk, narrow_weight, narrow_bias)
            target_logits.append(logits.gather(1, wanted))
            probs = torch.softmax(logits, dim=1, out=logits)
            target_probs.append(probs.gather(1, wanted))
            # The gradient at the logits is the predicted distribution less the smoothed target.
            gradient = probs.scatter_(1, wanted, target_probs[-1] - (1 - smoothing))
            for_states.append(product(gradient, narrow_weight.T))
            add_outer_sum(for_weight, gradient, chunk)
            for_bias += gradient.sum(0)
        nll = -torch.cat(target_probs).to(bias.dtype).clamp(min=torch.finfo(bias.dtype).tiny).log().sum()

        # The uniform part of the target sees only the mean logit, which is linear, so it needs no pass over them.
        mean_row, state_sum = weight.mean(dim=0), states.sum(dim=0, dtype=bias.dtype)
        mean_logits = (mean_row * state_sum).sum() + len(states) * bias.mean()
        loss = nll + smoothing * (torch.cat(target_logits).sum(dtype=bias.dtype) - mean_logits)
        for_weight -= smoothing / len(weight) * state_sum
        for_bias -= smoothing / len(weight) * len(states)
        ctx.save_for_backward(torch.cat(for_states) - smoothing * mean_row, for_weight, for_bias)
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in ctx.saved_tensors), None, None
