"""Independent pieces of tensor work, side by side on a CPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 4  # each needs the interpreter for about a fifth of its time


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], device: torch.device) -> list[Result]:
    """`work` on each item. Small operations use several cores badly, so each worker gets cores of its own."""
    threads = torch.get_num_threads()
    workers = min(threads, _MOST_WORKERS, len(items) // 2)
    if device.type != "cpu" or workers < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    try:
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # or later threads would start with a worker's share
