"""Noise on the tokens that a network reads in training: dropping them, swapping them, or making them unknown."""

import torch
from jaxtyping import Int
from pydantic import Field
from torch import Tensor

from seqlens.core.constants import END, PAD, UNKNOWN
from seqlens.core.registry import Settings


class NoiseConfig(Settings):
    """The `model.noise` table of the configuration, and the noise that it describes."""

    drop: float = Field(0, ge=0, lt=1)
    """The probability that a source token is left out (Hill et al. 2016)."""
    swap: float = Field(0, ge=0, le=1)
    """The probability that two neighbouring source tokens change places. Pairs do not overlap (Hill et al. 2016)."""
    source_unknown: float = Field(0, ge=0, le=1)
    """The probability that a source token is read as unknown."""
    target_unknown: float = Field(0, ge=0, le=1)
    """The probability that the decoder reads the last token as unknown: the word dropout of Bowman et al. 2016."""

    @property
    def moves_tokens(self) -> bool:
        """Whether a source token may end up at another position."""
        return bool(self.drop or self.swap)

    def move(self, tokens: Int[Tensor, "batch time"]) -> Int[Tensor, "batch time"]:
        """Return the source with tokens dropped and swapped. The start and end tokens stay, and keep their order."""
        if self.drop:
            tokens = _drop(tokens, self.drop)
        if self.swap:
            tokens = _swap_pairs(tokens, self.swap)
        return tokens

    def hide_source(self, tokens: Int[Tensor, "batch time"]) -> Int[Tensor, "batch time"]:
        """Return the source with some tokens unknown."""
        return _make_unknown(tokens, self.source_unknown)

    def hide_target(self, tokens: Int[Tensor, "batch time"]) -> Int[Tensor, "batch time"]:
        """Return the decoder's inputs with some tokens unknown."""
        return _make_unknown(tokens, self.target_unknown)


def _drop(tokens: Tensor, rate: float) -> Tensor:
    dropped = _random_mask(tokens, rate)
    kept_first = dropped.byte().argsort(dim=1, stable=True)
    return tokens.masked_fill(dropped, PAD).gather(1, kept_first)


def _swap_pairs(tokens: Tensor, rate: float) -> Tensor:
    even_length = tokens.shape[1] // 2 * 2
    pairs = tokens[:, :even_length].unflatten(1, (-1, 2))
    swapped = _random_mask(pairs[..., :1], rate) & _is_text(pairs[..., 1:])
    pairs = torch.where(swapped, pairs.flip(2), pairs)
    return torch.cat([pairs.flatten(1), tokens[:, even_length:]], dim=1)


def _make_unknown(tokens: Tensor, rate: float) -> Tensor:
    if not rate:
        return tokens
    return tokens.masked_fill(_random_mask(tokens, rate), UNKNOWN)


def _random_mask(tokens: Tensor, rate: float) -> Tensor:
    """Choose each token of the text with this probability."""
    return _is_text(tokens) & (torch.rand(tokens.shape, device=tokens.device) < rate)


def _is_text(tokens: Tensor) -> Tensor:
    return (tokens > END) | (tokens == UNKNOWN)
