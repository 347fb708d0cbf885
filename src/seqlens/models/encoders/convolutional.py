"""A CNN over words (Kim 2014)."""

from typing import final

import torch
import torch.nn.functional as F
from jaxtyping import Float
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.hooks import Hooks
from seqlens.models.base import Encoder, EncoderConfig, StackSpec, masked_max
from seqlens.nn.linear import Linear


class ConvolutionalEncoderConfig(EncoderConfig):
    """Filters over windows of tokens. The summary is each filter's largest response (Kim 2014)."""

    kind: str = "convolutional"
    windows: tuple[PositiveInt, ...] = Field((3, 4, 5), min_length=1)
    """Tokens that the filters span."""
    hidden: PositiveInt = 128
    """Filters for each window."""

    def describe(self) -> str:
        return f"CNN of {self.hidden} filters over {', '.join(map(str, self.windows))} tokens"

    def build(self, spec: StackSpec) -> Encoder:
        return ConvolutionalEncoder(self, spec)


@final
class ConvolutionalEncoder(Encoder):
    """cᵢ = ReLU(W [xᵢ₋ₖ … xᵢ₊ₖ] + b), with zeros beyond the text."""

    def __init__(self, config: ConvolutionalEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.windows, self.width = config.windows, config.hidden * len(config.windows)
        self.filters = nn.ModuleList(Linear(window * spec.width, config.hidden) for window in config.windows)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        mask, responses = batch.source_mask, []
        inputs = inputs * mask[..., None]
        for window, filters in zip(self.windows, self.filters, strict=True):
            padded = F.pad(inputs, (0, 0, (window - 1) // 2, window // 2))
            responses.append(filters(torch.cat([padded[:, n : n + mask.shape[1]] for n in range(window)], dim=2)))
        states = hooks("states", torch.cat(responses, dim=2).relu())
        return Memory(states, mask, masked_max(states, mask))
