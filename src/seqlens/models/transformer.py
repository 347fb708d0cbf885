"""The Transformer (Vaswani et al. 2017), with normalisation before each block (Xiong et al. 2020)."""

from typing import Any, ClassVar, NamedTuple, cast, final

import torch
from jaxtyping import Float
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.probe import Probe
from seqlens.core.steppable import Tree
from seqlens.models.base import (
    Decoded,
    Decoder,
    DecoderConfig,
    Encoder,
    EncoderConfig,
    Frame,
    StackConfig,
    masked_mean,
)
from seqlens.nn.attention import AttentionConfig, Source, build_attention
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear


class _TransformerConfig(StackConfig):
    kind: str = "transformer"
    needs_positions: ClassVar[bool] = True
    layers: PositiveInt = 3
    feed_forward: PositiveInt | None = None
    """Width inside each feed-forward block; by default four times `model.width`."""
    inner_dropout: float = Field(0, ge=0, lt=1)
    """Dropout inside each feed-forward block. `model.dropout` acts on the blocks' outputs."""
    attention: AttentionConfig = AttentionConfig()
    """The self-attention."""

    @property
    def self_attention(self) -> AttentionConfig:
        return self.attention

    def describe(self) -> str:
        return f"{self.layers}-layer Transformer"


class TransformerEncoderConfig(_TransformerConfig, EncoderConfig):
    def build(self, frame: Frame) -> Encoder:
        return TransformerEncoder(self, frame)


class TransformerDecoderConfig(_TransformerConfig, DecoderConfig):
    @property
    def reads_summary(self) -> bool:
        return False

    @property
    def attending_layers(self) -> int:
        return self.layers

    def build(self, frame: Frame, attention: AttentionConfig, memory_width: int) -> Decoder:
        return TransformerDecoder(self, frame, attention, memory_width)


class _Layer(nn.Module):
    """The blocks that an encoder's layer and a decoder's have in common."""

    def __init__(self, config: _TransformerConfig, frame: Frame) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(frame.width)
        self.attention = build_attention(config.attention, frame.width, frame.width, frame.positions)
        self.feed_forward_norm = nn.LayerNorm(frame.width)
        self.expand = Linear(frame.width, config.feed_forward or 4 * frame.width, bias=False)
        self.contract = Linear(self.expand.out_features, frame.width, bias=False)
        self.dropout = Dropout(frame.dropout)
        self.inner_dropout = Dropout(config.inner_dropout)

    def feed_forward(self, states: Tensor) -> Tensor:
        inner = self.inner_dropout.after_relu(self.expand(self.feed_forward_norm(states)))
        return self.dropout.added(states, self.contract(inner))


@final
class _EncoderLayer(_Layer):
    def forward(self, states: Tensor, mask: Tensor, probe: Probe) -> Tensor:
        normed = self.attention_norm(states)
        attended = self.attention(normed, self.attention.read(normed, mask, probe), probe)
        return self.feed_forward(self.dropout.added(states, attended.context))


@final
class TransformerEncoder(Encoder):
    def __init__(self, config: TransformerEncoderConfig, frame: Frame) -> None:
        super().__init__()
        self.width = frame.width
        self.layers = nn.ModuleList(_EncoderLayer(config, frame) for _ in range(config.layers))
        self.norm = nn.LayerNorm(frame.width)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, probe: Probe) -> Memory:
        states, mask = inputs, batch.source_mask
        for depth, layer in enumerate(self.layers):
            states = layer(states, mask[:, None, None], probe.at("encoder", depth))
        states = probe("states", self.norm(states))
        return Memory(states, mask, masked_mean(states, mask))


class _LayerState(NamedTuple):
    keys: Float[Tensor, "rows head past width"] | None = None
    values: Float[Tensor, "rows head past value_width"] | None = None
    attention: Any = None
    cross_attention: Any = None


@final
class _DecoderLayer(_Layer):
    def __init__(self, config: _TransformerConfig, frame: Frame, attention: AttentionConfig, memory: int) -> None:
        super().__init__(config, frame)
        self.cross_norm = nn.LayerNorm(frame.width)
        self.cross_attention = build_attention(attention, frame.width, memory)
        fits = self.cross_attention.width == frame.width
        self.cross_output = nn.Identity() if fits else Linear(self.cross_attention.width, frame.width, bias=False)

    def forward(
        self, states: Tensor, source: Source, causal: Tensor, past: _LayerState, step: int, probe: Probe, weigh: bool
    ) -> tuple[Tensor, Tensor | None, _LayerState]:
        normed = self.attention_norm(states)
        keys, values, _ = self.attention.read(normed, causal, probe, step)
        if past.keys is not None and past.values is not None:
            keys, values = torch.cat([past.keys, keys], dim=2), torch.cat([past.values, values], dim=2)
        own = self.attention(normed, Source(keys, values, causal), probe, past.attention, step)
        states = self.dropout.added(states, own.context)
        cross = self.cross_attention(
            self.cross_norm(states), source, probe.at("cross", probe.layer), past.cross_attention, step, weigh
        )
        states = self.feed_forward(self.dropout.added(states, self.cross_output(cross.context)))
        return states, cross.weights, _LayerState(keys, values, own.state, cross.state)


@final
class TransformerDecoder(Decoder):
    def __init__(self, config: TransformerDecoderConfig, frame: Frame, attention: AttentionConfig, memory: int) -> None:
        super().__init__()
        self.width = frame.width
        self.layers = nn.ModuleList(_DecoderLayer(config, frame, attention, memory) for _ in range(config.layers))
        self.norm = nn.LayerNorm(frame.width)

    def start(self, memory: Memory, probe: Probe) -> tuple[Tree, Tree]:
        sources = [
            layer.cross_attention.read(memory.states, memory.mask[:, None, None], probe.at("cross", depth))
            for depth, layer in enumerate(cast(list[_DecoderLayer], self.layers))
        ]
        return sources, [_LayerState() for _ in sources]

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        probe: Probe,
        need_attention: bool,
    ) -> Decoded:
        time = inputs.shape[1]
        causal = torch.ones(time, step + time, dtype=torch.bool, device=inputs.device).tril(step)[None, None]
        states, state = inputs, list(state)
        for depth, layer in enumerate(self.layers):
            weigh = need_attention and depth == len(self.layers) - 1
            states, weights, state[depth] = layer(
                states, context[depth], causal, state[depth], step, probe.at("decoder", depth), weigh
            )
        return Decoded(probe("states", self.norm(states), step), weights.mean(dim=1) if need_attention else None, state)
