"""The loss of `edits.c`. `nn/outputs/edits.py` has the plain version."""

from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqlens.nn.kernels.library import call, can_take

_ACTIONS = 3
_MAX_NUMBERS = 1 << 26  # that the kernel may have to keep for one pair


class Pairs(NamedTuple):
    """The tokens of a batch."""

    source: Int[Tensor, "rows source"]
    target: Int[Tensor, "rows target"]
    bounds: Int[Tensor, "rows 3"]  # the length of the source's text, its end token's position, and the target's length


def suits_kernel(source: Tensor, target: Tensor, width: int, size: int) -> bool:
    numbers = source.shape[1] * target.shape[1] * (2 * width + size)
    return source.is_cpu and numbers <= _MAX_NUMBERS and can_take("edits-kernel", torch.float32)


class EditsLoss(torch.autograd.Function):
    """The smoothed cross-entropy and the negative log-likelihood, each summed over the tokens.

    The forward pass also takes the gradients. `weight` and `bias` give the logits of the tokens, and then of the
    actions. Without `gaps`, copying is no action.
    """

    @staticmethod
    def forward(
        ctx: Any,
        pairs: Pairs,
        prune: float,
        smoothing: float,
        scores: Float[Tensor, "rows target source"],
        from_steps: Float[Tensor, "rows target width"],
        from_source: Float[Tensor, "rows source width"],
        weight: Float[Tensor, "outputs width"],
        bias: Float[Tensor, " outputs"],
        gaps: Float[Tensor, "kinds width"] | None,
    ) -> tuple[Tensor, Tensor]:
        rows, target_length, source_length = scores.shape
        outputs, width = weight.shape
        size = outputs - _ACTIONS
        assert pairs.source.shape == (rows, source_length) and pairs.target.shape == (rows, target_length)
        assert from_steps.shape == (rows, target_length, width) and from_source.shape == (rows, source_length, width)
        if gaps is not None and pairs.source.max() >= size + source_length:
            raise IndexError(f"A source token lies outside the vocabulary of {size} tokens.")
        tokens = [tensor.long().contiguous() for tensor in pairs]
        inputs = [tensor.float().contiguous() for tensor in (scores, from_steps, from_source, weight, bias)]
        grads = [torch.zeros_like(tensor) for tensor in inputs]
        grad_gaps = None
        if gaps is not None:
            gaps = gaps.float().contiguous()
            grad_gaps = torch.zeros_like(gaps)
        losses = scores.new_zeros(2, dtype=torch.float64)
        sizes = (rows, target_length, source_length, width, size)
        settings = (float(prune), float(smoothing))
        call(torch.float32, "edits_loss", *sizes, *tokens, *settings, *inputs, gaps, losses, *grads, grad_gaps)

        loss, nll = (total.float() for total in losses)
        ctx.save_for_backward(*grads, grad_gaps)
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_loss: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, *(None if grad is None else grad * grad_loss for grad in ctx.saved_tensors)
