"""Ways of telling a network where each token stands."""

from typing import ClassVar

import torch
from jaxtyping import Float
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from seqlens.core.registry import Part, Registry


class Positions(nn.Module):
    """No positions. A subclass marks the inputs, or the queries and keys of self-attention, from `start` on."""

    def mark_inputs(self, inputs: Float[Tensor, "batch time width"], start: int) -> Float[Tensor, "batch time width"]:
        return inputs

    def mark_heads(self, heads: Float[Tensor, "*batch time width"], start: int) -> Float[Tensor, "*batch time width"]:
        return heads


class PositionsConfig(Part):
    kind: str = "none"
    needs_self_attention: ClassVar[bool] = False

    def build(self, width: int) -> Positions:
        return Positions()


def _angles(like: Tensor, start: int, timescale: float) -> Float[Tensor, "time frequencies"]:
    """t / τ^(2i/d)."""
    time, width = like.shape[-2:]
    steps = torch.arange(start, start + time, device=like.device, dtype=torch.float32)
    return steps[:, None] * timescale ** (torch.arange(0, width, 2, device=like.device) / -width)


class Sinusoidal(Positions):
    """Adds sin(t / τ^(2i/d)) at index 2i and its cosine at 2i + 1 (Vaswani et al. 2017)."""

    def __init__(self, timescale: float) -> None:
        super().__init__()
        self.timescale = timescale

    def mark_inputs(self, inputs: Float[Tensor, "batch time width"], start: int) -> Float[Tensor, "batch time width"]:
        return inputs + self._waves(inputs, start)

    def _waves(self, like: Tensor, start: int) -> Float[Tensor, "time width"]:
        angles = _angles(like, start, self.timescale)
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, : like.shape[-1]]


class SinusoidalConfig(PositionsConfig):
    kind: str = "sinusoidal"
    timescale: PositiveFloat = 10_000
    """τ: the slowest wave turns by about one radian in this many steps."""

    def build(self, width: int) -> Positions:
        return Sinusoidal(self.timescale)


class Rotated(Sinusoidal):
    """The waves times a random orthonormal matrix, so that none lies along a one-hot input (Aitken et al. 2021)."""

    rotation: Tensor

    def __init__(self, timescale: float, width: int) -> None:
        super().__init__(timescale)
        # A seed of its own gives the encoder and the decoder the same matrix.
        chance = torch.Generator().manual_seed(0)
        self.register_buffer("rotation", nn.init.orthogonal_(torch.empty(width, width), generator=chance))

    def _waves(self, like: Tensor, start: int) -> Float[Tensor, "time width"]:
        return super()._waves(like, start) @ self.rotation


class RotatedConfig(SinusoidalConfig):
    """Sinusoidal positions in a random orthonormal basis, for one-hot inputs."""

    kind: str = "rotated"

    def build(self, width: int) -> Positions:
        return Rotated(self.timescale, width)


class Learned(Positions):
    """Adds a trained vector for each position (Gehring et al. 2017)."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(length, width)
        nn.init.normal_(self.table.weight, std=width**-0.5)

    def mark_inputs(self, inputs: Float[Tensor, "batch time width"], start: int) -> Float[Tensor, "batch time width"]:
        steps = torch.arange(start, start + inputs.shape[1], device=inputs.device)
        return inputs + self.table(steps.clamp(max=self.table.num_embeddings - 1)) * inputs.shape[-1] ** 0.5


class LearnedConfig(PositionsConfig):
    kind: str = "learned"
    length: PositiveInt = 256
    """Positions with a vector of their own. Later ones share the last."""

    def build(self, width: int) -> Positions:
        return Learned(self.length, width)


class Rotary(Positions):
    """Turns pairs of coordinates by the angle t / τ^(2i/d), so that q · k depends on distance (Su et al. 2021)."""

    def __init__(self, timescale: float) -> None:
        super().__init__()
        self.timescale = timescale

    def mark_heads(self, heads: Float[Tensor, "*batch time width"], start: int) -> Float[Tensor, "*batch time width"]:
        half = heads.shape[-1] // 2
        angles = _angles(heads, start, self.timescale)[:, :half]
        cos, sin = angles.cos().to(heads.dtype), angles.sin().to(heads.dtype)
        x, y, unpaired = heads.split([half, half, heads.shape[-1] % 2], dim=-1)
        return torch.cat([x * cos - y * sin, x * sin + y * cos, unpaired], dim=-1)


class RotaryConfig(SinusoidalConfig):
    kind: str = "rotary"
    needs_self_attention: ClassVar[bool] = True

    def build(self, width: int) -> Positions:
        return Rotary(self.timescale)


POSITIONS = Registry[PositionsConfig](PositionsConfig, SinusoidalConfig, RotatedConfig, LearnedConfig, RotaryConfig)
