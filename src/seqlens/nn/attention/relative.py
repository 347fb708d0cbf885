"""Attention that moves relative to where it last looked, and so needs no count of the steps.

The shifts are those of Graves, Wayne and Danihelka 2014. Dubois et al. 2020, and Ray Chowdhury and Caragea 2023, show
that attention of this kind carries over to longer sequences than it was trained on.
"""

from typing import ClassVar, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.hooks import Site
from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, PerHeadLinear, Weighting, WeightingConfig, masked_softmax
from seqlens.nn.linear import in_full_precision

# The bias is stored this many times smaller, so that a head learns a steady move sooner than it learns to count steps.
BIAS_SCALE = 10.0
_FIRST_JUMP_LOGIT = -3.0
TINY = 1e-12  # keeps the weights from all being zero


@final
class Relative(Weighting):
    """The weights αₜ(j) ∝ softmax(scores)ⱼ × (Σₛ pₛ αₜ₋₁(j − s) + p_jump / S), with shifts s from −D to D.

    The query gives the probabilities p of the shifts and of a jump to any of the S keys. The keys form a ring, and the
    walk starts at the last, which is the end token. So a walk in either direction is back there when the output ends.
    """

    def __init__(self, radius: int, heads: int, width: int) -> None:
        super().__init__()
        self.radius = radius
        moves = 2 * radius + 2  # the last is the jump
        self.moves = PerHeadLinear(heads, width, moves)
        for weight in self.moves.parameters():
            nn.init.zeros_(weight)
        self.bias = nn.Parameter(torch.zeros(heads, 1, moves))
        self.bias.data[..., -1] = _FIRST_JUMP_LOGIT / BIAS_SCALE

    def forward(
        self, logits: Float[Tensor, "batch head query key"], inputs: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        batch, heads, _, keys = logits.shape
        lengths = inputs.mask.sum(dim=-1, keepdim=True)
        positions = torch.arange(keys, device=logits.device)
        shifts = torch.arange(-self.radius, self.radius + 1, device=logits.device)
        origins = ((positions - shifts[:, None]) % lengths).expand(batch, heads, -1, -1)  # j − s
        moves = (in_full_precision(self.moves(inputs.queries)) + BIAS_SCALE * self.bias).softmax(dim=-1)
        shift_probs = moves[..., :-1, None]
        jump_probs = moves[..., -1:] / lengths + TINY
        matches = masked_softmax(in_full_precision(logits), inputs.mask)

        weights = state
        if weights is None:
            weights = (positions == lengths - 1).to(matches.dtype).expand(batch, heads, 1, keys)
        all_weights = []
        for shift, jump, match in zip(shift_probs.unbind(2), jump_probs.split(1, 2), matches.split(1, 2), strict=True):
            shifted = weights.expand_as(origins).gather(3, origins)
            weights = match * ((shift * shifted).sum(dim=2, keepdim=True) + jump)
            weights = weights / weights.sum(dim=-1, keepdim=True)
            all_weights.append(weights)
        return torch.cat(all_weights, dim=2), weights


class RelativeConfig(WeightingConfig):
    """Each step moves on from where the step before looked, which carries over to longer inputs."""

    kind: str = "relative"
    sites: ClassVar[tuple[Site, ...]] = ("cross",)
    why_not_elsewhere: ClassVar[str] = "it walks over a source as an output is written"
    radius: PositiveInt = 2
    """How many keys a step may move by, in each direction, without a jump."""

    def build(self, heads: int, query_width: int) -> Weighting:
        return Relative(self.radius, heads, query_width)
