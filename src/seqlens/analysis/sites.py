"""What differs between cross-attention and the two kinds of self-attention, so that no analysis has to know."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from seqlens.core.probe import Site
from seqlens.core.trace import AttentionTrace, Tokens, Trace

CROSS: tuple[Site, ...] = ("cross",)


@dataclass(frozen=True)
class Layer:
    """One layer's attention over a batch, with the tokens that were read at its queries and at its keys."""

    attention: AttentionTrace
    query_tokens: Tokens
    key_tokens: Tokens
    indices: list[int]

    @property
    def place(self) -> tuple[Site, int]:
        return self.attention.site, self.attention.layer

    @cached_property
    def visible(self) -> Bool[Tensor, "batch head query key"]:
        """The keys that each real query may see."""
        real = self.query_tokens.mask[:, None, :, None] & self.key_tokens.mask[:, None, None, :]
        return (self.attention.mask & real).expand(self.attention.scores.shape)

    @cached_property
    def weights(self) -> Float[Tensor, "batch head query key"]:
        """The model's weights, with zeros on the padding."""
        return torch.where(self.visible, self.attention.weights.float(), 0)


def layers(trace: Trace, sites: Collection[Site]) -> Iterator[Layer]:
    for attention in trace.attention:
        if attention.site in sites:
            queries = trace.source if attention.site == "encoder" else trace.decoder_inputs
            keys = trace.decoder_inputs if attention.site == "decoder" else trace.source
            yield Layer(attention, queries, keys, trace.indices)


def join_heads(states: Float[Tensor, "batch head time width"]) -> Float[Tensor, "batch time joined"]:
    """Components are means, so those of all heads can be fitted side by side as one wide vector."""
    return states.float().transpose(1, 2).flatten(2)
