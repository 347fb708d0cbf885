"""Running independent pieces of tensor work in parallel on a CPU."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 4  # each needs the interpreter for about a fifth of its time

_thread_count_lock = threading.Lock()


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], device: torch.device) -> list[Result]:
    """Apply a function to each item, and return the results in order.

    Small operations use several cores badly, so the cores are divided among workers that take one item at a time.
    """
    with _thread_count_lock:
        threads = torch.get_num_threads()
    workers = min(threads, _MAX_WORKERS, len(items) // 2)
    if device.type != "cpu" or workers < 2:
        return [function(item) for item in items]

    all_started = threading.Barrier(workers + 1)

    def start_worker() -> None:
        torch.get_num_threads()  # a thread's first call reads the default, which would later override its own count
        torch.set_num_threads(threads // workers)
        all_started.wait()

    pool = ThreadPoolExecutor(workers, initializer=start_worker)
    try:
        # A worker that sets its own count also sets the default for new threads, so that is put back at once.
        with _thread_count_lock:
            try:
                futures = [pool.submit(copy_context().run, function, item) for item in items]
                all_started.wait()
            except BaseException:
                all_started.abort()  # after an interrupt, no worker may be left waiting
                raise
            finally:
                torch.set_num_threads(threads)
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
