"""An encoder that is a CNN over words (Kim 2014)."""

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
    """How many tokens each group of filters spans."""
    hidden: PositiveInt = 128
    """The number of filters for each window."""

    def describe(self) -> str:
        return f"CNN of {self.hidden} filters over {', '.join(map(str, self.windows))} tokens"

    def build(self, spec: StackSpec) -> Encoder:
        return ConvolutionalEncoder(self, spec)


@final
class ConvolutionalEncoder(Encoder):
    """One layer of convolutions: the state at i is ReLU(W [xᵢ₋ₖ … xᵢ₊ₖ] + b), with zeros beyond the text."""

    def __init__(self, config: ConvolutionalEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.windows = config.windows
        self.width = config.hidden * len(config.windows)
        self.filters = nn.ModuleList(Linear(window * spec.width, config.hidden) for window in config.windows)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        mask = batch.source_mask
        length = mask.shape[1]
        inputs = inputs * mask[..., None]
        responses = []
        for window, filters in zip(self.windows, self.filters, strict=True):
            padded = F.pad(inputs, (0, 0, (window - 1) // 2, window // 2))
            shifted = [padded[:, offset : offset + length] for offset in range(window)]
            responses.append(filters(torch.cat(shifted, dim=2)))
        states = hooks("states", torch.cat(responses, dim=2).relu())
        return Memory(states, mask, masked_max(states, mask))
