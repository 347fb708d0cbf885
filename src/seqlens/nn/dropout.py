"""Dropout (Srivastava et al. 2014)."""

from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

_PLACES = 1 << 20  # at which a mask may start


class Dropout(nn.Module):
    """On a CPU, drawing a mask costs more than using it, so each is cut at a random place from one long draw."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        if not self.active:
            return inputs
        return inputs * self._factors(inputs) if inputs.is_cpu else F.dropout(inputs, self.rate)

    def added(self, base: Float[Tensor, "*shape"], inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        """base + dropout(inputs)."""
        if not (self.active and inputs.is_cpu):
            return base + self(inputs)
        return torch.addcmul(base, inputs, self._factors(inputs))

    def after_relu(self, inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        """dropout(relu(inputs)), which overwrites `inputs`."""
        if not (self.active and inputs.is_cpu):
            return self(inputs.relu_())
        return _DroppedReLU.apply(inputs, self._factors(inputs), 1 / (1 - self.rate))

    def _factors(self, inputs: Tensor) -> Tensor:
        start, size = int(torch.randint(_PLACES, ())), inputs.numel()
        room = max(_PLACES, 1 << (size - 1).bit_length())
        return _long_draw(self.rate, _PLACES + room, inputs.dtype)[start : start + size].view(inputs.shape)


@lru_cache(8)
def _long_draw(rate: float, length: int, dtype: torch.dtype) -> Tensor:
    """0 or 1 / (1 − rate). It has a seed of its own, so a run's noise depends on nothing that came before."""
    with torch.inference_mode(False):
        kept = torch.rand(length, generator=torch.Generator().manual_seed(0), dtype=torch.float32) >= rate
        return (kept / (1 - rate)).to(dtype)


class _DroppedReLU(torch.autograd.Function):
    """Reads no mask on the way back: an entry passes its gradient on exactly where its output is positive."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, factors: Tensor, scale: float) -> Tensor:
        ctx.mark_dirty(inputs.mul_(factors).relu_())
        ctx.save_for_backward(inputs)
        ctx.scale = scale
        return inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.aten.threshold_backward(gradient, *ctx.saved_tensors, 0).mul_(ctx.scale), None, None
