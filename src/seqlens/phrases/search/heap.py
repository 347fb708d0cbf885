"""A binary max-heap for kernels. The caller owns its arrays, and keeps track of its size."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int32

from seqlens.phrases.kernels import kernel_helper


class Heap(NamedTuple):
    """The arrays of a heap. The item with the highest priority is at index 0."""

    priorities: Float64[np.ndarray, " capacity"]
    items: Int32[np.ndarray, " capacity"]

    @staticmethod
    def allocate(capacity: int) -> "Heap":
        return Heap(np.empty(capacity), np.empty(capacity, np.int32))


@kernel_helper
def push(heap: Heap, size: int, priority: float, item: int) -> int:
    """Add an item to a heap that has room for it, and return the new size."""
    index = size
    while index > 0:
        parent = (index - 1) >> 1
        if not heap.priorities[parent] < priority:
            break
        heap.priorities[index] = heap.priorities[parent]
        heap.items[index] = heap.items[parent]
        index = parent
    heap.priorities[index] = priority
    heap.items[index] = item
    return size + 1


@kernel_helper
def replace_top(heap: Heap, size: int, priority: float, item: int) -> None:
    """Remove the top item and add another, in one pass."""
    index = 0
    while 2 * index + 1 < size:
        left = 2 * index + 1
        right_is_higher = left + 1 < size and heap.priorities[left + 1] > heap.priorities[left]
        child = left + right_is_higher  # a branch here would often be mispredicted
        if heap.priorities[child] <= priority:
            break
        heap.priorities[index] = heap.priorities[child]
        heap.items[index] = heap.items[child]
        index = child
    heap.priorities[index] = priority
    heap.items[index] = item


@kernel_helper
def drop_top(heap: Heap, size: int) -> int:
    """Remove the top item, and return the new size."""
    last = size - 1
    replace_top(heap, last, heap.priorities[last], heap.items[last])
    return last
