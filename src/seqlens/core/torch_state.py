"""Borrowing PyTorch's global state for a block, and handing it back as it was."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_OMP_PAUSE_SOFT = 1  # from omp.h

_generator_lock = threading.RLock()
_cudnn_lock = threading.RLock()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the default generators of the CPU and of `device` for a block, and restore them afterwards.

    The generators are shared by all threads, so these blocks take turns. Keep them short.
    """
    with _generator_lock, ExitStack() as undo:
        generators = [torch.default_generator]
        if device.type == "cuda":
            torch.cuda.init()
            index = torch.cuda.current_device() if device.index is None else device.index
            generators.append(torch.cuda.default_generators[index])
        elif device.type == "mps":
            undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(seed)
        for generator in generators:
            undo.callback(generator.set_state, generator.get_state())
            generator.manual_seed(seed)
        yield


@contextmanager
def thread_count(threads: int) -> Iterator[None]:
    """Let this thread's operations use so many threads for a block."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def recurrent_gradients(device: torch.device) -> Iterator[None]:
    """Let recurrent layers give gradients in evaluation mode. cuDNN's do not, so it is off for the block."""
    if device.type != "cuda" or not torch.is_grad_enabled():
        yield
        return
    with _cudnn_lock, torch.backends.cudnn.flags(enabled=False):
        yield


@contextmanager
def flushed_denormals() -> Iterator[None]:
    """Treat denormal numbers as zero for a block, since arithmetic on them is many times slower."""
    was_flushing = sys.float_info.min / 2 == 0  # torch has no getter
    _set_flush_denormal(True)
    try:
        yield
    finally:
        _set_flush_denormal(was_flushing)


def _set_flush_denormal(flush: bool) -> None:
    torch.set_flush_denormal(flush)
    # The mode belongs to a thread. GNU OpenMP's workers keep the one that they were started in, so they are ended
    # here, and the next parallel operation starts new ones. Other OpenMP libraries pass the mode on by themselves.
    if sys.platform == "linux":
        end_workers = getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)
        if end_workers is not None:
            end_workers(_OMP_PAUSE_SOFT)
