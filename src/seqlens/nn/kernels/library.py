"""Compiling the C files of this folder with the system's compiler, and calling their functions.

That takes a second or two, once for each number type. The result is kept in the user's cache, under a name that follows
from the source and the compiler's options, so machines that share a home folder do not share a library by mistake.
"""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from seqlens.core import fast_paths
from seqlens.core.device import has_fast_bfloat16, has_matrix_units
from seqlens.core.errors import SeqlensError
from seqlens.core.files import cache_folder, write_bytes
from seqlens.core.log import log

_FOLDER = Path(__file__).parent
_LIBRARY_FLAGS = ["-shared", "-fPIC", "-Wl,-Bsymbolic", "-fopenmp"]  # it shares PyTorch's OpenMP threads
_SPEED_FLAGS = ["-O2", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=fast"]
# By the instructions that PyTorch itself has chosen.
_PROCESSOR_FLAGS = {
    "AVX2": ["-mavx2", "-mfma"],
    "AVX512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mprefer-vector-width=512"],
}
_BFLOAT16_FLAGS = ["-mavx512bf16", "-DBFLOAT16"]
_COMPILER_SECONDS = 60

_PRODUCTS_PER_THREAD = 1 << 20  # with fewer, waking a thread takes longer than its work
# For larger weights, a library's product is as fast, and the cost of calling it no longer matters.
_MAX_WEIGHT_NUMBERS = 1 << 21
_MAX_WEIGHT_NUMBERS_WITH_MATRIX_UNITS = 1 << 17


def prepare_for_training(device: torch.device, dtype: torch.dtype) -> bool:
    """Compile the kernels for training in `dtype` and for decoding, side by side, and return whether there are any."""
    if device.type != "cpu" or not any(map(fast_paths.is_on, fast_paths.KERNELS)):
        return False
    with ThreadPoolExecutor() as pool:
        return None not in list(pool.map(_library, {dtype, torch.float32}))


def can_take(path: fast_paths.FastPath, dtype: torch.dtype) -> bool:
    """Return whether a kernel is on, and can compute in this type here. The first call may compile the kernels."""
    return fast_paths.is_on(path) and _library(dtype) is not None and fast_paths.take(path)


def suits_products(path: fast_paths.FastPath, weight: Tensor, dtype: torch.dtype) -> bool:
    """Return whether a kernel that multiplies by this weight, in `dtype`, is on and is the fast way here."""
    max_numbers = _MAX_WEIGHT_NUMBERS
    if dtype == torch.bfloat16 and has_matrix_units():
        max_numbers = _MAX_WEIGHT_NUMBERS_WITH_MATRIX_UNITS
    return weight.is_cpu and weight.dtype == torch.float32 and weight.numel() <= max_numbers and can_take(path, dtype)


def threads_for(products: int) -> int:
    """Return how many of this thread's PyTorch threads are worth waking for so many multiplications."""
    return max(1, min(torch.get_num_threads(), products // _PRODUCTS_PER_THREAD))


def call(dtype: torch.dtype, name: str, *arguments: Tensor | int | float | None) -> None:
    """Call a kernel, which lets other threads run meanwhile. Nothing checks the tensors' types, shapes or strides."""
    words: list[ctypes.c_void_p | ctypes.c_double] = []
    for argument in arguments:
        if argument is None or isinstance(argument, int):
            words.append(ctypes.c_void_p(argument))  # the kernels' integers are as wide as a pointer
        elif isinstance(argument, float):
            words.append(ctypes.c_double(argument))
        else:
            words.append(ctypes.c_void_p(argument.data_ptr()))
    getattr(_library(dtype), name)(*words)


@cache
def _library(dtype: torch.dtype) -> ctypes.CDLL | None:
    flags = _flags(dtype)
    if flags is None:
        return None
    try:
        return _load(flags)
    except (OSError, subprocess.SubprocessError) as error:
        log.debug("The kernels were not compiled, so PyTorch's own operations are used: %s", error)
        return None


def _flags(dtype: torch.dtype) -> list[str] | None:
    """Return the compiler's options for a number type, or None if there are no kernels for it."""
    if sys.platform != "linux":  # Windows has no `cc`, and Apple's BLAS has matrix units that no loop in C can match
        return None
    flags = _LIBRARY_FLAGS + _SPEED_FLAGS + _PROCESSOR_FLAGS.get(torch.backends.cpu.get_cpu_capability(), [])
    if dtype == torch.float32:
        return flags
    if dtype == torch.bfloat16 and has_fast_bfloat16(torch.device("cpu")):
        return flags + _BFLOAT16_FLAGS
    return None


def _load(flags: list[str]) -> ctypes.CDLL:
    """Open the library in the cache, or else compile it."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    digest = hashlib.sha256(repr([platform.machine(), compiler, flags]).encode())
    for source in sorted(_FOLDER.glob("*.[ch]")):
        digest.update(source.read_bytes())
    cached = cache_folder("kernels") / f"{digest.hexdigest()[:24]}.so"
    with suppress(OSError):
        return ctypes.CDLL(str(cached))

    with TemporaryDirectory() as scratch:
        built = Path(scratch, cached.name)
        _run([*compiler, *flags, *map(str, sorted(_FOLDER.glob("*.c"))), "-lm", "-o", str(built)])
        try:
            write_bytes(cached, built.read_bytes())
            return ctypes.CDLL(str(cached))
        except (OSError, SeqlensError):  # the cache is read-only, or no program may run from it
            return ctypes.CDLL(str(built))


def _run(command: list[str]) -> None:
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL, timeout=_COMPILER_SECONDS)
