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
from seqlens.nn.attention import AttentionConfig, KeyValues, build_attention
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear

_FEED_FORWARD_FACTOR = 4


class _TransformerConfig(StackConfig):
    """The settings that the encoder and the decoder have in common."""

    kind: str = "transformer"
    needs_positions: ClassVar[bool] = True
    layers: PositiveInt = 3
    feed_forward: PositiveInt | None = None
    """Width inside each feed-forward block; by default four times `model.width`."""
    inner_dropout: float = Field(0, ge=0, lt=1)
    """Dropout inside each feed-forward block. `model.dropout` acts on the blocks' outputs."""
    attention: AttentionConfig = AttentionConfig()
    """The settings of the self-attention."""

    @property
    def self_attention(self) -> AttentionConfig:
        return self.attention

    def describe(self) -> str:
        return f"{self.layers}-layer Transformer"


class TransformerEncoderConfig(_TransformerConfig, EncoderConfig):
    """Layers of self-attention and feed-forward blocks (Vaswani et al. 2017)."""

    def build(self, spec: StackSpec) -> Encoder:
        return TransformerEncoder(self, spec)


class TransformerDecoderConfig(_TransformerConfig, DecoderConfig):
    """Layers of causal self-attention, cross-attention and feed-forward blocks (Vaswani et al. 2017)."""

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
        inner_width = config.feed_forward or _FEED_FORWARD_FACTOR * spec.width
        self.expand = Linear(spec.width, inner_width, bias=False)
        self.contract = Linear(inner_width, spec.width, bias=False)
        self.dropout = Dropout(spec.dropout)
        self.inner_dropout = Dropout(config.inner_dropout)

    def feed_forward(self, states: Tensor) -> Tensor:
        """Return the states plus the output of the feed-forward block."""
        inner = self.inner_dropout.after_relu(self.expand(self.feed_forward_norm(states)))
        return self.dropout.add_to(states, self.contract(inner))


@final
class _EncoderLayer(_Layer):
    """Self-attention and then a feed-forward block, each added to the states."""

    def forward(self, states: Tensor, mask: Tensor, hooks: Hooks) -> Tensor:
        normed = self.attention_norm(states)
        key_values = self.attention.key_values(normed, mask, hooks)
        attended = self.attention(normed, key_values, hooks)
        states = self.dropout.add_to(states, attended.context)
        return self.feed_forward(states)


@final
class TransformerEncoder(Encoder):
    """A stack of Transformer layers with a last normalisation. The summary is the mean of the states."""

    def __init__(self, config: TransformerEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.width = spec.width
        self.layers = nn.ModuleList(_EncoderLayer(config, spec) for _ in range(config.layers))
        self.norm = nn.LayerNorm(spec.width)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        mask = batch.source_mask
        states = inputs
        for depth, layer in enumerate(self.layers):
            states = layer(states, mask[:, None, None], hooks.at("encoder", depth))
        states = hooks("states", self.norm(states))
        return Memory(states, mask, masked_mean(states, mask))


class _LayerState(NamedTuple):
    """What a decoder layer keeps between steps: the cached keys and values, and the two attentions' own states."""

    keys: Float[Tensor, "rows head past width"] | None = None
    values: Float[Tensor, "rows head past value_width"] | None = None
    attention: Any = None
    cross_attention: Any = None


@final
class _DecoderLayer(_Layer):
    """Causal self-attention, cross-attention and then a feed-forward block, each added to the states."""

    def __init__(
        self, config: _TransformerConfig, spec: StackSpec, attention: AttentionConfig, memory_width: int
    ) -> None:
        super().__init__(config, spec)
        self.cross_norm = nn.LayerNorm(spec.width)
        self.cross_attention = build_attention(attention, spec.width, memory_width)
        # Without projections the context is as wide as the encoder's states, which may be another width.
        self.cross_output: nn.Module = nn.Identity()
        if self.cross_attention.width != spec.width:
            self.cross_output = Linear(self.cross_attention.width, spec.width, bias=False)

    def forward(
        self,
        states: Tensor,
        source_key_values: KeyValues,
        causal_mask: Tensor,
        past: _LayerState,
        step: int,
        hooks: Hooks,
        need_weights: bool,
    ) -> tuple[Tensor, Tensor | None, _LayerState]:
        """Return the new states, the weights of the cross-attention, and what the layer keeps for the next step."""
        normed = self.attention_norm(states)
        keys, values, _ = self.attention.key_values(normed, causal_mask, hooks, step)
        if past.keys is not None and past.values is not None:
            keys = torch.cat([past.keys, keys], dim=2)
            values = torch.cat([past.values, values], dim=2)
        attended = self.attention(normed, KeyValues(keys, values, causal_mask), hooks, past.attention, step)
        states = self.dropout.add_to(states, attended.context)

        normed = self.cross_norm(states)
        cross_hooks = hooks.at("cross", hooks.layer)
        cross = self.cross_attention(normed, source_key_values, cross_hooks, past.cross_attention, step, need_weights)
        states = self.dropout.add_to(states, self.cross_output(cross.context))

        states = self.feed_forward(states)
        return states, cross.weights, _LayerState(keys, values, attended.state, cross.state)


@final
class TransformerDecoder(Decoder):
    """A stack of Transformer layers with a last normalisation.

    The context holds each layer's keys and values of the source, and the state each layer's `_LayerState`.
    """

    def __init__(
        self, config: TransformerDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory_width: int
    ) -> None:
        super().__init__()
        self.width = spec.width
        self.layers = nn.ModuleList(_DecoderLayer(config, spec, attention, memory_width) for _ in range(config.layers))
        self.norm = nn.LayerNorm(spec.width)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        key_values = [
            layer.cross_attention.key_values(memory.states, memory.mask[:, None, None], hooks.at("cross", depth))
            for depth, layer in enumerate(cast(list[_DecoderLayer], self.layers))
        ]
        return key_values, [_LayerState() for _ in self.layers]

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> DecoderOutput:
        time = inputs.shape[1]
        causal_mask = torch.ones(time, step + time, dtype=torch.bool, device=inputs.device).tril(step)[None, None]
        states = inputs
        layer_states = list(state)
        for depth, layer in enumerate(self.layers):
            need_weights = need_attention and depth == len(self.layers) - 1
            states, weights, layer_states[depth] = layer(
                states, context[depth], causal_mask, state[depth], step, hooks.at("decoder", depth), need_weights
            )
        states = hooks("states", self.norm(states), step)
        return DecoderOutput(states, average_heads(weights, need_attention), layer_states)
