"""Settings of the whole process that hold while a run trains."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import torch

from seqlens.core.runtime import keep_freed_memory


class StopRequest:
    """Notes Ctrl-C or SIGTERM, so that the step can end and be saved. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.signal = 0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    request = StopRequest()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def tuned_process(device: torch.device) -> Iterator[None]:
    """Flush denormals, which are many times slower, and hand the caller's random state back afterwards."""
    keep_freed_memory()
    # A validation sets the threads, which also fixes MKL's choice of them. Steps before it must round as those after.
    torch.set_num_threads(torch.get_num_threads())
    torch.set_flush_denormal(True)
    # cuDNN plans its attention anew for each shape, and batches of like length have many shapes.
    cudnn_attention = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.backends.cuda.enable_cudnn_sdp(cudnn_attention)
