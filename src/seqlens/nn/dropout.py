"""Dropout (Srivastava et al. 2014)."""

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

    def forward(self, inputs: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        if not self.training or self.threshold == 0:
            return inputs
        if not inputs.is_cpu:
            return F.dropout(inputs, self.rate)
        words = torch.empty((inputs.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
        kept = words.view(torch.uint8)[: inputs.numel()].ge_(self.threshold).view(inputs.shape)
        return inputs * kept.to(inputs.dtype).mul_(256 / (256 - self.threshold))
