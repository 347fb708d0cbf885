"""A binary heap with the highest priority on top, in arrays that the caller owns. The caller keeps its size."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int32

from seqlens.phrases.kernels import inner


class Heap(NamedTuple):
    priorities: Float64[np.ndarray, " capacity"]
    items: Int32[np.ndarray, " capacity"]

    @staticmethod
    def of(capacity: int) -> "Heap":
        return Heap(np.empty(capacity), np.empty(capacity, np.int32))


@inner
def push(heap: Heap, size: int, priority: float, item: int) -> int:
    index = size
    while index > 0 and heap.priorities[(index - 1) >> 1] < priority:
        parent = (index - 1) >> 1
        heap.priorities[index], heap.items[index] = heap.priorities[parent], heap.items[parent]
        index = parent
    heap.priorities[index], heap.items[index] = priority, item
    return size + 1


@inner
def replace_top(heap: Heap, size: int, priority: float, item: int) -> None:
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        child += child + 1 < size and heap.priorities[child + 1] > heap.priorities[child]
        if heap.priorities[child] <= priority:
            break
        heap.priorities[index], heap.items[index] = heap.priorities[child], heap.items[child]
        index = child
    heap.priorities[index], heap.items[index] = priority, item


@inner
def drop_top(heap: Heap, size: int) -> int:
    replace_top(heap, size - 1, heap.priorities[size - 1], heap.items[size - 1])
    return size - 1
