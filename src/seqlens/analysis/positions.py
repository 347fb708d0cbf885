"""Three ways of counting position. Each needs only what a decoder knows as it writes, so never the output's length."""

from typing import Literal, get_args

import torch
from jaxtyping import Bool, Int
from torch import Tensor

Counting = Literal["start", "end", "relative"]
COUNTINGS: tuple[Counting, ...] = get_args(Counting)
PARTS_OF_SOURCE = 24  # a relative position counts in these
_LAST_RELATIVE_STEP = 4 * PARTS_OF_SOURCE


def source_positions(mask: Bool[Tensor, "batch source"]) -> Int[Tensor, "3 batch source"]:
    start, last = torch.arange(mask.shape[1]).expand(mask.shape), _last(mask)
    return torch.stack([start, (last - start).clamp(min=0), _relative(start, last)])


def decoder_positions(source_mask: Bool[Tensor, "batch source"], steps: int) -> Int[Tensor, "3 batch step"]:
    """A decoder always counts from its own start: in steps, or in parts of the source's length."""
    start = torch.arange(steps).expand(len(source_mask), steps)
    return torch.stack([start, start, _relative(start, _last(source_mask))])


def _last(mask: Tensor) -> Tensor:
    return mask.sum(1, keepdim=True) - 1


def _relative(start: Tensor, last: Tensor) -> Tensor:
    return (PARTS_OF_SOURCE * start / last.clamp(min=1)).round().long().clamp(max=_LAST_RELATIVE_STEP)
