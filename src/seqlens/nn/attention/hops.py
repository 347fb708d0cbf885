"""Several looks at one source (Sukhbaatar et al. 2015, section 2.2)."""

from typing import cast, final

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.nn.attention.attention import Attended, Attention, KeyValues
from seqlens.nn.attention.config import AttentionConfig
from seqlens.nn.linear import Linear
from seqlens.nn.positions import Positions


@final
class Hops(nn.Module):
    """uᵏ⁺¹ = uᵏ + H oᵏ, where oᵏ is what hop k finds for the query uᵏ. The context is Σₖ oᵏ.

    Each hop has weights of its own, and a probe sees it as a layer. Their keys lie side by side, like more heads.
    """

    def __init__(self, config: AttentionConfig, query_width: int, key_width: int, positions: Positions | None) -> None:
        super().__init__()
        one = config.model_copy(update={"hops": 1})
        self.hops = nn.ModuleList(Attention(one, query_width, key_width, positions) for _ in range(config.hops))
        self.width = cast(Attention, self.hops[0]).width
        self.to_query = Linear(self.width, query_width, bias=False)

    def read(
        self,
        states: Float[Tensor, "batch key width"],
        mask: Bool[Tensor, "#batch 1 #query seen"],
        hooks: Hooks,
        step: int = 0,
    ) -> KeyValues:
        hops = enumerate(cast(list[Attention], self.hops))
        keys, values, _ = zip(*(hop.read(states, mask, self._at(hooks, n), step) for n, hop in hops), strict=True)
        return KeyValues(torch.cat(keys, dim=1), torch.cat(values, dim=1), mask)

    def forward(
        self,
        states: Float[Tensor, "batch query width"],
        source: KeyValues,
        hooks: Hooks,
        state: Tree = None,
        step: int = 0,
        need_weights: bool = False,
    ) -> Attended:
        """The weights are those of the last hop."""
        count = len(self.hops)
        keys, values = source.keys.chunk(count, dim=1), source.values.chunk(count, dim=1)
        found: list[Attended] = []
        for n, (hop, own) in enumerate(zip(self.hops, state or [None] * count, strict=True)):
            states = states + self.to_query(found[-1].context) if found else states
            share, weigh = KeyValues(keys[n], values[n], source.mask), need_weights and n == count - 1
            found.append(hop(states, share, self._at(hooks, n), own, step, weigh))
        contexts, weights, own_states = zip(*found, strict=True)
        return Attended(torch.stack(contexts).sum(dim=0), weights[-1], own_states)

    def _at(self, hooks: Hooks, hop: int) -> Hooks:
        return hooks.at(hooks.site, hooks.layer * len(self.hops) + hop)


def build_attention(
    config: AttentionConfig, query_width: int, key_width: int, positions: Positions | None = None
) -> Attention | Hops:
    return (Attention if config.hops == 1 else Hops)(config, query_width, key_width, positions)
