"""Inner loops, which @kernel compiles with Numba, and the threads that run them."""

import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from seqlens.core.errors import missing_extra

try:
    import numba
    from numba.extending import register_jitable
except ImportError:
    raise missing_extra("Phrase-based translation and word alignment", "phrases") from None

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")


# Compiled code may not allocate or return an array. It then needs no reference counts, which threads would fight over.
_OPTIONS = {
    "_nrt": False,
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk. Numba cannot infer types through `:=`."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written to
        return numba.njit(**_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


def inner(function: Function) -> Function:
    """For what only kernels call. Without an entry for Python it compiles much faster."""
    return register_jitable(**_OPTIONS)(function)


@cache
def _cache_folder() -> str:
    """Named after the whole package, since Numba does not notice a change to a kernel or constant of another file."""
    package = Path(__file__).parent
    sources = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    name = "kernels-" + hashlib.blake2b(b"".join(sources), digest_size=6).hexdigest()
    return str(Path(numba.config.CACHE_DIR or package / "__pycache__") / name)


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` for each item, in order. Ctrl-C waits only for the items that have begun."""
    pool = ThreadPoolExecutor(thread_count())
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


@inner
def mix(signature: int, value: int | np.int64) -> int:
    """Unsigned inside, since the compiler may assume that a signed product never overflows."""
    mixed = (np.uint64(signature) * _GOLDEN + np.uint64(value)) * _GOLDEN
    return np.int64(mixed ^ mixed >> np.uint64(32))  # type: ignore[return-value]
