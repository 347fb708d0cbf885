"""Giving memory back to the system between two phases of work that each need much of it."""

import ctypes
import gc
import platform


def release_memory() -> None:
    """Collect cycles, such as those of a model that was dropped, and trim the heap. This is slow."""
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """Return the heap's free pages, which glibc would keep for as long as any later one is used."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
