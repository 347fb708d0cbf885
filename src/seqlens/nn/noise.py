"""Damage that training does to the tokens which a network reads."""

import torch
from jaxtyping import Int
from pydantic import Field
from torch import Tensor

from seqlens.core.constants import END, PAD, UNKNOWN
from seqlens.core.registry import Settings


class NoiseConfig(Settings):
    drop: float = Field(0, ge=0, lt=1)
    """The chance that a source token is left out (Hill et al. 2016)."""
    swap: float = Field(0, ge=0, le=1)
    """The chance that a pair of source tokens changes places. Pairs do not overlap (Hill et al. 2016)."""
    source_unknown: float = Field(0, ge=0, le=1)
    """The chance that a source token is read as unknown."""
    target_unknown: float = Field(0, ge=0, le=1)
    """The chance that the decoder reads the last token as unknown: the word dropout of Bowman et al. 2016."""

    @property
    def moves_tokens(self) -> bool:
        return bool(self.drop or self.swap)

    def on_source(self, tokens: Int[Tensor, "batch time"]) -> Int[Tensor, "batch time"]:
        """Special tokens stay, and in their order."""
        if self.drop:
            dropped = _chosen(tokens, self.drop)
            tokens = tokens.masked_fill(dropped, PAD).gather(1, dropped.byte().argsort(dim=1, stable=True))
        if self.swap:
            paired = tokens.shape[1] // 2 * 2
            pairs = tokens[:, :paired].unflatten(1, (-1, 2))
            swapped = _chosen(pairs[..., :1], self.swap) & _is_text(pairs[..., 1:])
            tokens = torch.cat([torch.where(swapped, pairs.flip(2), pairs).flatten(1), tokens[:, paired:]], dim=1)
        return _forgotten(tokens, self.source_unknown)

    def on_target(self, tokens: Int[Tensor, "batch time"]) -> Int[Tensor, "batch time"]:
        return _forgotten(tokens, self.target_unknown)


def _is_text(tokens: Tensor) -> Tensor:
    return (tokens > END) | (tokens == UNKNOWN)


def _chosen(tokens: Tensor, chance: float) -> Tensor:
    return _is_text(tokens) & (torch.rand(tokens.shape, device=tokens.device) < chance)


def _forgotten(tokens: Tensor, chance: float) -> Tensor:
    return tokens.masked_fill(_chosen(tokens, chance), UNKNOWN) if chance else tokens
