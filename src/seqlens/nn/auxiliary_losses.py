"""Losses that a part deep in a network adds to the output's, and their schedules."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from jaxtyping import Bool, Float
from torch import Tensor


class SideLoss(NamedTuple):
    name: str
    values: Float[Tensor, "batch time"]
    step: int  # the position of the first of them
    # The values are the log-probabilities of random choices, and the loss is REINFORCE's (Williams 1992).
    reinforced: bool = False


_collected: ContextVar[list[SideLoss] | None] = ContextVar("side_losses", default=None)
_progress: ContextVar[float] = ContextVar("progress", default=1.0)


@contextmanager
def collecting_side_losses() -> Iterator[list[SideLoss]]:
    losses: list[SideLoss] = []
    token = _collected.set(losses)
    try:
        yield losses
    finally:
        _collected.reset(token)


@contextmanager
def at_progress(share: float) -> Iterator[None]:
    token = _progress.set(share)
    try:
        yield
    finally:
        _progress.reset(token)


def ramp(start: float, end: float) -> float:
    """0 until this share of the training is done, then rising to 1 at `end`. Outside training it is 1."""
    share = _progress.get()
    return 1.0 if share >= end else 0.0 if share <= start else (share - start) / (end - start)


def add_side_loss(loss: SideLoss) -> None:
    """Nothing is kept where no loss is being computed, as in a search."""
    if (losses := _collected.get()) is not None:
        losses.append(loss)


def settle(
    losses: list[SideLoss], mask: Bool[Tensor, "batch time"], advantages: Callable[[], Tensor]
) -> Iterator[tuple[str, Tensor]]:
    """Each loss summed over the real positions. `advantages` says how well things went after each position."""
    for name, values, step, reinforced in losses:
        steps = slice(step, step + values.shape[1])
        if reinforced:
            values = -values * advantages().expand(mask.shape)[:, steps]
        yield name, values.masked_fill(~mask[:, steps], 0).sum()


def advantages_of(
    log_probs: Float[Tensor, "batch target"], mask: Bool[Tensor, "batch target"]
) -> Float[Tensor, "batch target"]:
    """The log-likelihood of the target from each step on, less a baseline.

    The baseline is the mean for a token in the batch's other examples. No choice of the example's own can move that,
    so it adds no bias, and unlike a moving average it needs no state.
    """
    totals, lengths = log_probs.masked_fill(~mask, 0).sum(dim=1, keepdim=True), mask.sum(dim=1, keepdim=True)
    baselines = (totals.sum() - totals) / (lengths.sum() - lengths).clamp(min=1)
    return (log_probs - baselines).masked_fill(~mask, 0).flip(1).cumsum(dim=1).flip(1)
