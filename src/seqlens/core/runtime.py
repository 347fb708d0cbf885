"""Keeping the allocator and the garbage collector out of hot loops."""

import ctypes
import gc
import platform
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h
Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 4  # each needs the interpreter for about a fifth of its time


@cache
def keep_freed_memory() -> None:
    """By default, large blocks go back to the system when freed, and every step faults their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1536 << 20)


@contextmanager
def paused_collector() -> Iterator[None]:
    """For building many small objects without cycles: each full collection would visit all of torch's as well."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item], device: torch.device) -> list[Result]:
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
