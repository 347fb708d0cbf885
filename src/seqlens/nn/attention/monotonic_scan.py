"""The recurrence that monotonic attention and the marginal output share.

A scan moves through the source from left to right, and at each position stops with some probability. The next scan
goes on from where the last one stopped.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

LOG_ZERO = -1e4  # stands for −∞, whose gradient would not be a number


class ScanLogProbs(NamedTuple):
    """The log-probabilities that describe one scan, for each position."""

    stopping: Float[Tensor, "*batch key"]  # of stopping at this position, once there
    reaching: Float[Tensor, "*batch key"]  # of reaching this position from the first


def scan_log_probs(logits: Float[Tensor, "*batch key"], can_stop: Bool[Tensor, "*#batch key"]) -> ScanLogProbs:
    """Describe a scan that stops with probability σ(logit) wherever it can, and passes all other positions."""
    passing = torch.where(can_stop, F.logsigmoid(-logits), 0)
    stopping = torch.where(can_stop, F.logsigmoid(logits), LOG_ZERO)
    reaching = F.pad(passing[..., :-1].cumsum(dim=-1), (1, 0))
    return ScanLogProbs(stopping, reaching)


def at_first_position(like: Float[Tensor, "*batch key"]) -> Float[Tensor, "*batch key"]:
    """Return the log-probabilities of being at the first position for certain, in the shape and type of `like`."""
    return F.pad(torch.zeros_like(like[..., :1]), (0, like.shape[-1] - 1), value=LOG_ZERO)


def next_stop(
    last_stop: Float[Tensor, "*batch key"], stopping: Float[Tensor, "*batch key"], reaching: Float[Tensor, "*batch key"]
) -> Float[Tensor, "*batch key"]:
    """Return the log-probability that this scan stops at each position, given that of the last scan.

    That is log αⱼ, where αⱼ = pⱼ Σₖ≤ⱼ lastₖ Πₖ≤ₗ<ⱼ (1 − pₗ). As logarithms, the products need no division or clipping.
    """
    return (stopping + reaching + (last_stop - reaching).logcumsumexp(dim=-1)).clamp(min=LOG_ZERO)
