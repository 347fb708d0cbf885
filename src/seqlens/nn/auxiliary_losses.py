"""Losses that a part deep in a network adds to the main loss, and schedules that follow the training's progress.

A part calls `add_auxiliary_loss` during its forward pass, and `Network.forward` collects what was added. Both the
losses and the progress are kept in context variables, so threads do not see each other's.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from jaxtyping import Bool, Float
from torch import Tensor


class AuxiliaryLoss(NamedTuple):
    """One loss for each of some consecutive positions of the source or the target.

    Attributes:
        name: The name under which the term is logged. Losses of the same name are added up.
        values: The losses. Those at padded positions are ignored.
        step: The position of the first value.
        reinforced: Whether the values are the log-probabilities of random choices. The loss is then that of REINFORCE
            (Williams 1992): minus each value times its advantage.
    """

    name: str
    values: Float[Tensor, "batch time"]
    step: int
    reinforced: bool = False


_collected: ContextVar[list[AuxiliaryLoss] | None] = ContextVar("auxiliary_losses", default=None)
_progress: ContextVar[float] = ContextVar("progress", default=1.0)


@contextmanager
def collect_auxiliary_losses() -> Iterator[list[AuxiliaryLoss]]:
    """Yield a list that receives every auxiliary loss that is added within the block."""
    losses: list[AuxiliaryLoss] = []
    token = _collected.set(losses)
    try:
        yield losses
    finally:
        _collected.reset(token)


def add_auxiliary_loss(loss: AuxiliaryLoss) -> None:
    """Add a term to the training loss. Nothing is kept where no loss is being computed, as in a search."""
    losses = _collected.get()
    if losses is not None:
        losses.append(loss)


@contextmanager
def at_progress(progress: float) -> Iterator[None]:
    """Tell `ramp`, within the block, what share of the training is done."""
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)


def ramp(start: float, end: float) -> float:
    """Return a factor that rises from 0 to 1 between two shares of the training. Outside training it is 1."""
    progress = _progress.get()
    if progress >= end:
        return 1.0
    if progress <= start:
        return 0.0
    return (progress - start) / (end - start)


def sum_over_positions(
    losses: list[AuxiliaryLoss], mask: Bool[Tensor, "batch time"], get_advantages: Callable[[], Tensor]
) -> Iterator[tuple[str, Tensor]]:
    """Yield the name of each loss and its sum over the positions that are not padding.

    Args:
        losses: The losses of the encoder, or those of the decoder.
        mask: True at the real positions of that side.
        get_advantages: Returns how well the target was predicted after each position, as [batch, time] or [batch, 1].
            It is called only for reinforced losses.
    """
    for name, values, step, reinforced in losses:
        positions = slice(step, step + values.shape[1])
        if reinforced:
            values = -values * get_advantages().expand(mask.shape)[:, positions]
        yield name, values.masked_fill(~mask[:, positions], 0).sum()


def reinforce_advantages(
    log_probs: Float[Tensor, "batch target"], mask: Bool[Tensor, "batch target"]
) -> Float[Tensor, "batch target"]:
    """Return the log-likelihood of the target from each step on, less a baseline.

    The baseline is the mean log-probability of a token in the batch's other examples. No choice of the example's own
    can move that, so it adds no bias, and unlike a moving average it needs no state.
    """
    totals = log_probs.masked_fill(~mask, 0).sum(dim=1, keepdim=True)
    lengths = mask.sum(dim=1, keepdim=True)
    baselines = (totals.sum() - totals) / (lengths.sum() - lengths).clamp(min=1)
    rewards = (log_probs - baselines).masked_fill(~mask, 0)
    return rewards.flip(1).cumsum(dim=1).flip(1)
