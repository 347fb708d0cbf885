"""The Transformer (Vaswani et al. 2017), with normalisation before each block (Xiong et al. 2020)."""

from typing import Any, ClassVar, NamedTuple, cast, final

import torch
from jaxtyping import Float
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import (
    Decoded,
    Decoder,
    DecoderConfig,
    Encoder,
    EncoderConfig,
    StackConfig,
    StackSpec,
    masked_mean,
)
from seqlens.nn.attention import AttentionConfig, KeyValues, build_attention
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
    def build(self, spec: StackSpec) -> Encoder:
        return TransformerEncoder(self, spec)


class TransformerDecoderConfig(_TransformerConfig, DecoderConfig):
    @property
    def reads_summary(self) -> bool:
        return False

    @property
    def attending_layers(self) -> int:
        return self.layers

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return TransformerDecoder(self, spec, attention, memory_width)


class _Layer(nn.Module):
    """The blocks that an encoder's layer and a decoder's have in common."""

    def __init__(self, config: _TransformerConfig, spec: StackSpec) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(spec.width)
        self.attention = build_attention(config.attention, spec.width, spec.width, spec.positions)
        self.feed_forward_norm = nn.LayerNorm(spec.width)
        self.expand = Linear(spec.width, config.feed_forward or 4 * spec.width, bias=False)
        self.contract = Linear(self.expand.out_features, spec.width, bias=False)
        self.dropout = Dropout(spec.dropout)
        self.inner_dropout = Dropout(config.inner_dropout)

    def feed_forward(self, states: Tensor) -> Tensor:
        inner = self.inner_dropout.after_relu(self.expand(self.feed_forward_norm(states)))
        return self.dropout.added(states, self.contract(inner))


@final
class _EncoderLayer(_Layer):
    def forward(self, states: Tensor, mask: Tensor, hooks: Hooks) -> Tensor:
        normed = self.attention_norm(states)
        attended = self.attention(normed, self.attention.read(normed, mask, hooks), hooks)
        return self.feed_forward(self.dropout.added(states, attended.context))


@final
class TransformerEncoder(Encoder):
    def __init__(self, config: TransformerEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.width = spec.width
        self.layers = nn.ModuleList(_EncoderLayer(config, spec) for _ in range(config.layers))
        self.norm = nn.LayerNorm(spec.width)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        states, mask = inputs, batch.source_mask
        for depth, layer in enumerate(self.layers):
            states = layer(states, mask[:, None, None], hooks.at("encoder", depth))
        states = hooks("states", self.norm(states))
        return Memory(states, mask, masked_mean(states, mask))


class _LayerState(NamedTuple):
    keys: Float[Tensor, "rows head past width"] | None = None
    values: Float[Tensor, "rows head past value_width"] | None = None
    attention: Any = None
    cross_attention: Any = None


@final
class _DecoderLayer(_Layer):
    def __init__(self, config: _TransformerConfig, spec: StackSpec, attention: AttentionConfig, memory: int) -> None:
        super().__init__(config, spec)
        self.cross_norm = nn.LayerNorm(spec.width)
        self.cross_attention = build_attention(attention, spec.width, memory)
        fits = self.cross_attention.width == spec.width
        self.cross_output = nn.Identity() if fits else Linear(self.cross_attention.width, spec.width, bias=False)

    def forward(
        self, states: Tensor, source: KeyValues, causal: Tensor, past: _LayerState, step: int, hooks: Hooks, weigh: bool
    ) -> tuple[Tensor, Tensor | None, _LayerState]:
        normed = self.attention_norm(states)
        keys, values, _ = self.attention.read(normed, causal, hooks, step)
        if past.keys is not None and past.values is not None:
            keys, values = torch.cat([past.keys, keys], dim=2), torch.cat([past.values, values], dim=2)
        own = self.attention(normed, KeyValues(keys, values, causal), hooks, past.attention, step)
        states = self.dropout.added(states, own.context)
        cross = self.cross_attention(
            self.cross_norm(states), source, hooks.at("cross", hooks.layer), past.cross_attention, step, weigh
        )
        states = self.feed_forward(self.dropout.added(states, self.cross_output(cross.context)))
        return states, cross.weights, _LayerState(keys, values, own.state, cross.state)


@final
class TransformerDecoder(Decoder):
    def __init__(
        self, config: TransformerDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory: int
    ) -> None:
        super().__init__()
        self.width = spec.width
        self.layers = nn.ModuleList(_DecoderLayer(config, spec, attention, memory) for _ in range(config.layers))
        self.norm = nn.LayerNorm(spec.width)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        sources = [
            layer.cross_attention.read(memory.states, memory.mask[:, None, None], hooks.at("cross", depth))
            for depth, layer in enumerate(cast(list[_DecoderLayer], self.layers))
        ]
        return sources, [_LayerState() for _ in sources]

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> Decoded:
        time = inputs.shape[1]
        causal = torch.ones(time, step + time, dtype=torch.bool, device=inputs.device).tril(step)[None, None]
        states, state = inputs, list(state)
        for depth, layer in enumerate(self.layers):
            weigh = need_attention and depth == len(self.layers) - 1
            states, weights, state[depth] = layer(
                states, context[depth], causal, state[depth], step, hooks.at("decoder", depth), weigh
            )
        return Decoded(hooks("states", self.norm(states), step), weights.mean(dim=1) if need_attention else None, state)
