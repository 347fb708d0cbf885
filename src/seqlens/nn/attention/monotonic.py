"""Monotonic attention (Raffel et al. 2017)."""

from collections.abc import Callable
from typing import Literal, final

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, Weighting, WeightingConfig
from seqlens.nn.attention.monotonic_scan import NEVER, Odds, at_first_position, next_stop
from seqlens.nn.linear import in_full_precision

_PAST_THE_END = 1 << 30
_KEYS_AT_ONCE = 4


class MonotonicConfig(WeightingConfig):
    """Moves on from the last key until it decides to stop, and never goes back (Raffel et al. 2017)."""

    kind: str = "monotonic"
    gain: PositiveFloat = 4.0
    """g at the start. The paper starts lower and has less noise, so its decisions take longer to become firm."""
    offset: float = -1.0
    """r at the start. Below zero, so that the first steps reach beyond the first few keys."""
    noise: NonNegativeFloat = 3.0
    """Standard deviation of the noise before the sigmoid, which teaches the model to decide firmly."""
    decoding: Literal["hard", "expected"] = "hard"
    """After training: one key for each step, in linear time, or the expected alignment as in training."""

    def build(self, heads: int, query_width: int) -> Weighting:
        return Monotonic(self, heads)


@final
class Monotonic(Weighting):
    """Stops at key j with probability σ(g aⱼ + r + noise). If it passes the last key, the context is zero from then on.

    Training uses the expected alignment (equations 9 to 11), and decoding stops where that probability is above ½.
    """

    has_gain = True

    def __init__(self, config: MonotonicConfig, heads: int) -> None:
        super().__init__()
        self.config = config
        self.gain = nn.Parameter(torch.full((heads, 1, 1), config.gain))
        self.offset = nn.Parameter(torch.full((heads, 1, 1), config.offset))

    @property
    def seeks(self) -> bool:
        return not self.training and self.config.decoding == "hard"

    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        energies = self._energies(logits)
        if self.seeks:
            return _hard_alignment(energies, lookup.mask, state)
        if self.training and self.config.noise:
            energies = energies + self.config.noise * torch.randn_like(energies)
        return _expected_alignment(energies, lookup.mask, state)

    def seek(
        self, logits_at: Callable[[Tensor], Tensor], lengths: Int[Tensor, "rows head"], state: Tree
    ) -> tuple[Int[Tensor, "rows head"], Tree]:
        positions = torch.zeros_like(lengths) if state is None else state
        moving = positions < lengths
        while moving.any():
            ahead = positions[..., None] + torch.arange(_KEYS_AT_ONCE, device=lengths.device)
            energies = self._energies(logits_at(ahead.minimum(lengths[..., None] - 1))[:, :, None])[:, :, 0]
            passed = (energies <= 0).cumprod(dim=-1).sum(dim=-1)
            positions = positions + moving * passed
            moving &= (passed == _KEYS_AT_ONCE) & (positions < lengths)
        positions = positions.masked_fill(positions >= lengths, _PAST_THE_END)
        return positions, positions

    def _energies(self, logits: Tensor) -> Tensor:
        return self.gain * in_full_precision(logits) + self.offset


def _expected_alignment(energies: Tensor, mask: Tensor, last: Tensor | None) -> tuple[Tensor, Tensor]:
    """The state is the logarithm of the last step's weights."""
    stopping, reaching = Odds.of(energies, mask)
    if last is None:
        last = at_first_position(energies[:, :, 0])
    steps = [F.pad(last, (0, energies.shape[-1] - last.shape[-1]), value=NEVER)]
    for odds in zip(stopping.unbind(2), reaching.unbind(2), strict=True):
        steps.append(next_stop(steps[-1], *odds))
    return torch.stack(steps[1:], dim=2).exp(), steps[-1]


def _hard_alignment(energies: Tensor, mask: Tensor, last: Tensor | None) -> tuple[Tensor, Tensor]:
    """The state is the last step's position."""
    keys = torch.arange(energies.shape[-1], device=energies.device)
    steps = [keys.new_zeros(energies.shape[:2]) if last is None else last]
    for stops in ((energies > 0) & mask).unbind(2):
        steps.append(torch.where(stops & (keys >= steps[-1][..., None]), keys, _PAST_THE_END).amin(dim=-1))
    return (torch.stack(steps[1:], dim=2)[..., None] == keys).to(energies.dtype), steps[-1]
