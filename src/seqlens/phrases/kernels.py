"""Compiling inner loops with Numba, and running them on threads.

A kernel never allocates or returns an array. Its caller makes every array with NumPy, scratch space included, and the
kernel fills them in. It therefore needs no reference counts, which threads would fight over, and it runs without the
interpreter's lock.

Numba cannot infer types through `:=`, so kernels do not use it. The compiler may reorder floating-point sums, so
moving a statement within a kernel can change the last bits of its results.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from seqlens.core.errors import missing_extra

try:
    import numba
    from numba.extending import register_jitable
except ImportError:
    raise missing_extra("Aligning words, or translating with phrases,", "phrases") from None

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

_NUMBA_OPTIONS = {
    "_nrt": False,  # no allocation and no reference counts
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ, the multiplier of Fibonacci hashing
_CACHE_SETTING_LOCK = threading.Lock()


def kernel(function: Function) -> Function:
    """Decorate a function that Python calls, so that it is compiled on first use and then cached on disk."""
    try:
        with _using_kernel_cache():
            return numba.njit(cache=True, **_NUMBA_OPTIONS)(function)
    except RuntimeError:  # no folder can be written to
        return numba.njit(**_NUMBA_OPTIONS)(function)


def kernel_helper(function: Function) -> Function:
    """Decorate a function that only kernels call. It gets no compiled entry for Python, so it compiles much faster."""
    return register_jitable(**_NUMBA_OPTIONS)(function)


@contextmanager
def _using_kernel_cache() -> Iterator[None]:
    """Point Numba at the kernels' cache folder for a moment. It takes the folder only from a process-wide setting.

    Two threads may import modules of kernels at once. Without the lock, one could take the other's temporary value for
    the host's own, and restore that for good.
    """
    with _CACHE_SETTING_LOCK:
        host_folder = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = _cache_folder()
        try:
            yield
        finally:
            numba.config.CACHE_DIR = host_folder


@cache
def _cache_folder() -> str:
    """Name the cache folder after a hash of the whole package.

    Numba would not notice a change to a helper or a constant that a kernel takes from another file.
    """
    package = Path(__file__).parent
    sources = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    digest = hashlib.blake2b(b"".join(sources), digest_size=6).hexdigest()
    parent = Path(numba.config.CACHE_DIR or package / "__pycache__")
    return str(parent / f"kernels-{digest}")


def thread_count() -> int:
    """Return NUMBA_NUM_THREADS if it is set, and otherwise the number of cores that this process may use."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Call `function` on each item in a pool of threads, and return the results in order.

    Ctrl-C waits only for the items that have begun.
    """
    pool = ThreadPoolExecutor(thread_count())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


@kernel_helper
def hash_combine(seed: int, value: int | np.int64) -> int:
    """Fold one more value into a 64-bit hash."""
    # The arithmetic is unsigned, since the compiler may assume that a signed product never overflows.
    product = (np.uint64(seed) * _GOLDEN_RATIO + np.uint64(value)) * _GOLDEN_RATIO
    return np.int64(product ^ (product >> np.uint64(32)))  # type: ignore[return-value]
