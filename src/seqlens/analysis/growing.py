"""Running sums over a stream of batches, whose final size is not known beforehand."""

from torch import Tensor


def grown(table: Tensor, *shape: int) -> Tensor:
    """The table, extended with zeros so that its leading dimensions are at least `shape`."""
    sizes = [*map(max, table.shape, shape), *table.shape[len(shape) :]]
    if sizes == list(table.shape):
        return table
    larger = table.new_zeros(sizes)
    larger[tuple(slice(size) for size in table.shape)] = table
    return larger
