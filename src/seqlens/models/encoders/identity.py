"""Two encoders without weights: one that ignores the source, and one that passes its inputs on."""

from typing import ClassVar, final

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.core.batch import Batch, Memory
from seqlens.core.hooks import Hooks
from seqlens.models.base import Encoder, EncoderConfig, StackSpec, masked_mean


@final
class NoEncoder(Encoder):
    """The encoder of a language model. It shows the decoder one state, which is the same for every source."""

    width = 1

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        is_first = torch.arange(inputs.shape[1], device=inputs.device) == 0
        mask = is_first.expand(len(inputs), -1)
        return Memory(inputs, mask, summary=inputs[:, 0])


class NoEncoderConfig(EncoderConfig):
    """The decoder alone: a language model, which learns from one column of text."""

    kind: str = "none"
    reads_tokens: ClassVar[bool] = False

    def describe(self) -> str:
        return "none"

    def build(self, spec: StackSpec) -> Encoder:
        return NoEncoder()


@final
class DirectEncoder(Encoder):
    """An encoder whose states are its inputs, and whose summary is their mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        states = hooks("states", inputs)
        mask = batch.source_mask
        return Memory(states, mask, masked_mean(states, mask))


class DirectEncoderConfig(EncoderConfig):
    """The inputs are the states, and their mean is the summary: a CNN's grid as it is, or a bag of words."""

    kind: str = "direct"

    def describe(self) -> str:
        return "of the inputs alone"

    def build(self, spec: StackSpec) -> Encoder:
        return DirectEncoder(spec.width)
