"""Running sums over a stream of batches, whose final size is not known beforehand."""

import torch
from torch import Tensor


def grown(table: Tensor, *shape: int) -> Tensor:
    """The table, extended with zeros so that its leading dimensions are at least `shape`."""
    sizes = [*map(max, table.shape, shape), *table.shape[len(shape) :]]
    if sizes == list(table.shape):
        return table
    larger = table.new_zeros(sizes)
    larger[_corner(table)] = table
    return larger


def added(total: Tensor | None, part: Tensor) -> Tensor:
    """The sum of two tensors that may differ in size, aligned at index 0."""
    if total is None:
        return part.to(torch.float64, copy=True)
    total = grown(total, *part.shape)
    total[_corner(part)] += part
    return total


def _corner(tensor: Tensor) -> tuple[slice, ...]:
    return tuple(slice(size) for size in tensor.shape)
