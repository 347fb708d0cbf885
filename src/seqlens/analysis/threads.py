"""Layers measured side by side. Their tensors are too small for torch to share one operation well among cores."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import torch


@contextmanager
def layer_threads() -> Iterator[Executor]:
    """As many threads as torch has, each running its operations alone. The caller's own keep all cores."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)  # the last value set is also that of any thread started later
