"""Dropout (Srivastava et al. 2014)."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn


class Dropout(nn.Module):
    """On the CPU a mask takes one random byte an entry, not one random number, so the rate is rounded to 1/256."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.threshold = min(round(rate * 256), 255)
        self._scale = 256 / (256 - self.threshold)

    def forward(self, inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        if not self.training or self.threshold == 0:
            return inputs
        if not inputs.is_cpu:
            return F.dropout(inputs, self.rate)
        return inputs * self._kept(inputs).mul_(self._scale)

    def after_relu(self, inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        """Dropout of the ReLU of `inputs`, which it overwrites."""
        if not self.training or self.threshold == 0 or not inputs.is_cpu:
            return self(inputs.relu_())
        return _DroppedReLU.apply(inputs, self._kept(inputs), self._scale)

    def _kept(self, inputs: Tensor) -> Tensor:
        words = torch.empty((inputs.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
        return words.view(torch.uint8)[: inputs.numel()].ge_(self.threshold).view(inputs.shape).to(inputs.dtype)


class _DroppedReLU(torch.autograd.Function):
    """Keeps no mask: an entry passes its gradient on exactly where its output is positive."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, kept: Tensor, scale: float) -> Tensor:
        torch.addcmul(inputs.new_zeros(()), inputs, kept, value=scale, out=inputs).relu_()
        ctx.mark_dirty(inputs)
        ctx.save_for_backward(inputs)
        ctx.scale = scale
        return inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.aten.threshold_backward(gradient, *ctx.saved_tensors, 0).mul_(ctx.scale), None, None
