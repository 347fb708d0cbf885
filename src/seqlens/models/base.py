"""What every encoder and every decoder does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.constants import PAD, START
from seqlens.core.hooks import Hooks
from seqlens.core.registry import Part
from seqlens.core.steppable import Tree
from seqlens.nn.attention import AttentionConfig
from seqlens.nn.positions import Positions


@dataclass(frozen=True)
class StackSpec:
    """What a model settles for a stack."""

    width: int  # of its inputs
    dropout: float
    positions: Positions
    hands_over: bool = False  # the decoder needs `Memory.last`


class Stack(nn.Module, ABC):
    width: int  # of its outputs
    input_width: int | None = None  # of what `forward` gets, where `tokenwise` changes that

    def tokenwise(self) -> nn.Module | None:
        """A first layer that takes each input on its own. The embedding runs it, and `forward` gets its output."""
        return None


class Encoder(Stack):
    @abstractmethod
    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory: ...


def sizes_of_first(tokens: Int[Tensor, "batch source"]) -> Int[Tensor, " batch"]:
    """The tokens before the second source, or without one, before the end token."""
    return torch.minimum(((tokens == START).cumsum(dim=1) == 0).sum(dim=1), (tokens != PAD).sum(dim=1) - 1)


def masked_mean(
    states: Float[Tensor, "batch time width"], mask: Bool[Tensor, "batch time"]
) -> Float[Tensor, "batch width"]:
    shares = (mask / mask.sum(dim=1, keepdim=True)).to(states.dtype)
    return (shares[:, None] @ states)[:, 0]


def masked_max(
    states: Float[Tensor, "batch time width"], mask: Bool[Tensor, "batch time"]
) -> Float[Tensor, "batch width"]:
    return states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)


POOLS = {"mean": masked_mean, "max": masked_max}


class Decoded(NamedTuple):
    states: Float[Tensor, "rows time width"]
    attention: Float[Tensor, "rows time source"] | None  # the top cross-attention, averaged over its heads
    state: Tree


class Decoder(Stack):
    @abstractmethod
    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        """The context that stays the same at every step, and the first state."""

    @abstractmethod
    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> Decoded:
        """Read inputs from position `step` on: a whole target in training, one token in a search."""


class StackConfig(Part, ABC):
    needs_positions: ClassVar[bool] = False  # has no other sense of order
    reads_tokens: ClassVar[bool] = True

    @property
    def self_attention(self) -> AttentionConfig | None:
        return None

    def input_width(self, width: int) -> int:
        """That of the vectors that it wants, given `model.width`."""
        return width

    @abstractmethod
    def describe(self) -> str:
        """A few words for the user."""


class EncoderConfig(StackConfig):
    reads_two: ClassVar[bool] = False  # sources, which others read as one text

    @property
    def needs_supports(self) -> bool:
        return False

    @abstractmethod
    def build(self, spec: StackSpec) -> Encoder: ...


class DecoderConfig(StackConfig):
    @property
    def has_attention(self) -> bool:
        """Whether it attends to the source."""
        return True

    @property
    def attending_layers(self) -> int:
        return int(self.has_attention)

    @property
    def reads_summary(self) -> bool:
        return not self.continues_encoder

    @property
    def continues_encoder(self) -> bool:
        """Whether its first state is the encoder's last."""
        return False

    def check_encoder(self, encoder: EncoderConfig) -> None:
        """Raise a ValueError, with the reason, if the two cannot work together."""

    @abstractmethod
    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder: ...
