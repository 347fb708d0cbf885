"""The attention-only model, whose stacks see just one token and its position (Aitken et al. 2021, equation 3)."""

from typing import ClassVar, final

from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import (
    Decoder,
    DecoderConfig,
    DecoderOutput,
    Encoder,
    EncoderConfig,
    StackConfig,
    StackSpec,
    average_heads,
    masked_mean,
)
from seqlens.nn.attention import AttentionConfig, build_attention
from seqlens.nn.cells.nonrecurrent import CutCell, CutKind
from seqlens.nn.dropout import Dropout


class _FeedForwardConfig(StackConfig):
    """The settings that the encoder and the decoder have in common."""

    kind: str = "feedforward"
    needs_positions: ClassVar[bool] = True
    cell: CutKind = "gru"
    """The cell whose recurrence is cut. `tanh` has no gate."""
    hidden: PositiveInt = 256
    """Width of the layer's output."""

    def describe(self) -> str:
        name = "tanh" if self.cell == "tanh" else self.cell.upper()
        return f"feed-forward {name} of {self.hidden}"


class FeedForwardEncoderConfig(_FeedForwardConfig, EncoderConfig):
    """One layer over each token and its position."""

    def build(self, spec: StackSpec) -> Encoder:
        return FeedForwardEncoder(self, spec)


class FeedForwardDecoderConfig(_FeedForwardConfig, DecoderConfig):
    """One layer makes a query of the last token and its position. The output layer sees only the context."""

    @property
    def reads_summary(self) -> bool:
        return False

    def check_encoder(self, encoder: EncoderConfig) -> None:
        if not encoder.reads_tokens:
            raise ValueError("a feed-forward decoder writes only what it finds in the source, so it needs an encoder.")

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return FeedForwardDecoder(self, spec, attention, memory_width)


@final
class FeedForwardEncoder(Encoder):
    """An encoder that is one `CutCell`. The input layer runs that, so `forward` is given the finished states."""

    def __init__(self, config: FeedForwardEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.width = config.hidden
        self.cell = CutCell(config.cell, spec.width, config.hidden)
        self.dropout = Dropout(spec.dropout)

    def tokenwise(self) -> nn.Module:
        return self.cell

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        states = hooks("states", inputs)
        mask = batch.source_mask
        return Memory(self.dropout(states), mask, masked_mean(states, mask))


@final
class FeedForwardDecoder(Decoder):
    """A decoder whose `CutCell` makes the queries, and whose output is the attention's context alone."""

    def __init__(
        self, config: FeedForwardDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory_width: int
    ) -> None:
        super().__init__()
        self.cell = CutCell(config.cell, spec.width, config.hidden)
        self.attention = build_attention(attention, config.hidden, memory_width)
        self.width = self.attention.width
        self.input_width = config.hidden
        self.dropout = Dropout(spec.dropout)

    def tokenwise(self) -> nn.Module:
        return self.cell

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        key_values = self.attention.key_values(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        return key_values, None

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> DecoderOutput:
        hidden = hooks("states", inputs, step)
        output, weights, state = self.attention(hidden, context, hooks.at("cross"), state, step, need_attention)
        return DecoderOutput(self.dropout(output), average_heads(weights, need_attention), state)
