"""Dropout (Srivastava et al. 2014), with fast paths for a CPU."""

from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

_OFFSETS = 1 << 20  # the number of places in the pool at which a mask may start


class Dropout(nn.Module):
    """Zeroes each entry with probability `rate` in training, and scales the others by 1 / (1 − rate).

    On a CPU, drawing a mask costs more than using it, so each mask is cut at a random offset from one long pool.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def active(self) -> bool:
        """Whether anything is being dropped."""
        return self.training and self.rate > 0

    def forward(self, inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        if not self.active:
            return inputs
        if not inputs.is_cpu:
            return F.dropout(inputs, self.rate)
        return inputs * self._scaled_mask(inputs)

    def add_to(self, residual: Float[Tensor, "*shape"], inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        """Return residual + dropout(inputs), in one operation on a CPU."""
        if not (self.active and inputs.is_cpu):
            return residual + self(inputs)
        return torch.addcmul(residual, inputs, self._scaled_mask(inputs))

    def after_relu(self, inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        """Return dropout(relu(inputs)). This overwrites `inputs`."""
        if not (self.active and inputs.is_cpu):
            return self(inputs.relu_())
        return _DroppedReLU.apply(inputs, self._scaled_mask(inputs), 1 / (1 - self.rate))

    def _scaled_mask(self, inputs: Tensor) -> Tensor:
        offset = int(torch.randint(_OFFSETS, ()))
        size = inputs.numel()
        # Sizes are rounded up to a power of two, so that few pools are needed.
        capacity = max(_OFFSETS, 1 << (size - 1).bit_length())
        pool = _mask_pool(self.rate, _OFFSETS + capacity, inputs.dtype)
        return pool[offset : offset + size].view(inputs.shape)


@lru_cache(8)
def _mask_pool(rate: float, length: int, dtype: torch.dtype) -> Tensor:
    """Draw a long row of factors, each 0 or 1 / (1 − rate). All threads share it, so nobody may write to it."""
    # A seed of its own makes a run's noise independent of what the cache already holds.
    generator = torch.Generator().manual_seed(0)
    with torch.inference_mode(False):  # or a later training could not save it for the backward pass
        kept = torch.rand(length, generator=generator, dtype=torch.float32) >= rate
        return (kept / (1 - rate)).to(dtype)


class _DroppedReLU(torch.autograd.Function):
    """A ReLU and dropout in place. Its backward pass needs no mask: a gradient passes where the output is positive."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, scaled_mask: Tensor, scale: float) -> Tensor:
        outputs = inputs.mul_(scaled_mask).relu_()
        ctx.mark_dirty(outputs)
        ctx.save_for_backward(outputs)
        ctx.scale = scale
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, None, None]:
        (outputs,) = ctx.saved_tensors
        grad_inputs = torch.ops.aten.threshold_backward(grad_outputs, outputs, 0)
        return grad_inputs.mul_(ctx.scale), None, None
