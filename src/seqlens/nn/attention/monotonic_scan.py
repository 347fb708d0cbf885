"""A reader that moves through the source from left to right, and at each position stops with some probability."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

NEVER = -1e4  # stands for log 0, whose gradient would not be a number


class Odds(NamedTuple):
    """Logarithms of probabilities."""

    stopping: Float[Tensor, "*batch key"]  # at this position, once there
    reaching: Float[Tensor, "*batch key"]  # this position from the first

    @staticmethod
    def of(logits: Float[Tensor, "*batch key"], can_stop: Bool[Tensor, "*#batch key"]) -> "Odds":
        passing = torch.where(can_stop, F.logsigmoid(-logits), 0)
        return Odds(torch.where(can_stop, F.logsigmoid(logits), NEVER), F.pad(passing[..., :-1].cumsum(dim=-1), (1, 0)))


def at_first_position(like: Float[Tensor, "*batch key"]) -> Float[Tensor, "*batch key"]:
    return F.pad(torch.zeros_like(like[..., :1]), (0, like.shape[-1] - 1), value=NEVER)


def next_stop(
    last: Float[Tensor, "*batch key"], stopping: Float[Tensor, "*batch key"], reaching: Float[Tensor, "*batch key"]
) -> Float[Tensor, "*batch key"]:
    """log αⱼ, where αⱼ = pⱼ Σₖ≤ⱼ lastₖ Πₖ≤ₗ<ⱼ (1 − pₗ). As logarithms, the products need no division or clipping."""
    return (stopping + reaching + (last - reaching).logcumsumexp(dim=-1)).clamp(min=NEVER)
