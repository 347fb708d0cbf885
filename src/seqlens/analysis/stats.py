"""The paper's average, within each step and then equally over steps, with bootstrap intervals."""

from functools import cache

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

BLOCKS = 40  # examples are dealt into these, and blocks are resampled, so that memory does not grow with the examples
_RESAMPLES = 400
_TAILS = torch.tensor([0.025, 0.975])


def grown(table: Tensor, *shape: int) -> Tensor:
    """The table, extended with zeros so that its leading dimensions are at least `shape`."""
    sizes = [*map(max, table.shape, shape), *table.shape[len(shape) :]]
    if sizes == list(table.shape):
        return table
    larger = table.new_zeros(sizes)
    larger[tuple(slice(size) for size in table.shape)] = table
    return larger


@cache
def resamples(items: int) -> Float[Tensor, "resample item"]:
    """How often each item is drawn in each resample."""
    drawn = torch.randint(items, (_RESAMPLES, items), generator=torch.Generator().manual_seed(0))
    return torch.zeros(_RESAMPLES, items).scatter_add_(1, drawn, torch.ones(_RESAMPLES, items))


def interval(resampled: Float[Tensor, "resample *rest"]) -> Float[Tensor, "*rest 2"]:
    """The middle 95%."""
    return resampled.float().nanquantile(_TAILS, dim=0).movedim(0, -1)


class StepAverage:
    def __init__(self, heads: int, quantities: int) -> None:
        self._sums = torch.zeros(1, BLOCKS, heads, 1 + quantities)  # by step; the first quantity is the count

    def add(
        self,
        values: Float[Tensor, "batch head quantity query"],
        counted: Bool[Tensor, "batch head query"],
        indices: Int[Tensor, " batch"],
        first_step: int,
    ) -> None:
        end = first_step + values.shape[3]
        self._sums = grown(self._sums, end)
        values = torch.cat([counted[:, :, None], values * counted[:, :, None]], dim=2)
        self._sums[first_step:end].index_add_(1, indices % BLOCKS, values.permute(3, 0, 1, 2))

    def of_head(self, head: int) -> tuple[Float[Tensor, " quantity"], Float[Tensor, "resample quantity"]] | None:
        """The average, and that of each resample. None if nothing was counted."""
        sums = self._sums[:, :, head]
        sums = sums[:, sums[:, :, 0].any(0)]
        if not (blocks := sums.shape[1]):
            return None
        totals = torch.cat([torch.ones(1, blocks), resamples(blocks)]) @ sums
        counts = totals[:, :, :1]
        means = (totals[:, :, 1:] / counts.clamp(min=1)).sum(0) / (counts > 0).sum(0)
        return means[0], means[1:]
