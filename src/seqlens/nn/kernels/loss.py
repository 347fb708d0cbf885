"""The softmax and the cross-entropy of `loss.c`. `nn/outputs/softmax.py` has the plain version."""

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqlens.nn.kernels.library import call, threads_for

_COST_IN_PRODUCTS = 32  # how many multiplications of a large product take as long as one logit


def log_softmax_in_place(logits: Float[Tensor, "*rows vocabulary"]) -> Float[Tensor, "*rows vocabulary"]:
    """Overwrite contiguous float32 logits with their log-probabilities. No gradient is recorded."""
    assert logits.is_contiguous() and logits.dtype == torch.float32
    threads = threads_for(_COST_IN_PRODUCTS * logits.numel())
    call(torch.float32, "log_softmax", logits.shape[:-1].numel(), logits.shape[-1], logits, threads)
    return logits


class KernelLoss(torch.autograd.Function):
    """The smoothed cross-entropy and the negative log-likelihood, each summed over the tokens.

    The forward pass also takes the gradients, while the logits are in the cache. The backward pass only scales them.
    """

    @staticmethod
    def forward(
        ctx: Any,
        states: Float[Tensor, "tokens width"],
        weight: Float[Tensor, "vocabulary width"],
        bias: Float[Tensor, " vocabulary"],
        targets: Int[Tensor, " tokens"],
        smoothing: float,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor]:
        rows, width = states.shape
        size = len(weight)
        assert weight.shape == (size, width) and bias.shape == (size,) and targets.shape == (rows,)
        if ((targets < 0) | (targets >= size)).any():
            raise IndexError(f"A target lies outside the vocabulary of {size} tokens.")
        operands = (states.to(dtype), weight, bias.float(), targets.long())
        losses, nlls = weight.new_empty(2, rows)
        grads = (weight.new_empty(rows, width), weight.new_empty(size, width), weight.new_empty(size))
        contiguous = [operand.contiguous() for operand in operands]
        threads = threads_for(rows * weight.numel())
        call(dtype, "cross_entropy", rows, width, size, *contiguous, float(smoothing), losses, nlls, *grads, threads)

        nll = nlls.sum()
        ctx.save_for_backward(*grads)
        ctx.mark_non_differentiable(nll)
        return losses.sum(), nll

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_loss: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(grad * grad_loss for grad in ctx.saved_tensors), None, None, None
