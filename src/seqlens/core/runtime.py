"""Tuning of the whole process, for programs that seqlens owns: its command line and its workers.

None of this can be undone, so library code must never call it.
"""

import atexit
import ctypes
import gc
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

_MEGABYTE = 1 << 20


def tune_process() -> None:
    """Keep the allocator and the garbage collector out of the hot loops."""
    _keep_freed_memory()
    # At the default thresholds, importing torch, reading data and searching all spend much of their time collecting.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)  # or the interpreter would walk all of torch's objects on its way out


def _keep_freed_memory() -> None:
    """Have glibc keep freed blocks. By default it returns large ones, and each step faults their pages in again."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 * _MEGABYTE)
    mallopt(_M_TRIM_THRESHOLD, 1536 * _MEGABYTE)
