"""Settings of the process that hold while a run trains."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

import torch

from seqlens.core.errors import Interrupted
from seqlens.core.torch_state import flushed_denormals


class StopRequest:
    """A signal handler that only notes Ctrl-C or SIGTERM, so that the step can end and be saved.

    A second Ctrl-C acts at once.
    """

    def __init__(self) -> None:
        self.signal = 0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """Note Ctrl-C and SIGTERM within this block, in place of acting on them. Only the main thread can."""
    request = StopRequest()
    with _handled_by(request):
        yield request


@contextmanager
def stopped_by_signals(message: str) -> Iterator[None]:
    """Let Ctrl-C and SIGTERM raise `Interrupted` at once within this block, whose work is saved as it goes."""

    def stop(number: int, frame: FrameType | None) -> None:
        raise Interrupted(number, message)

    with _handled_by(stop):
        yield


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                # A handler that was installed outside Python could not be put back.
                if signal.getsignal(number) is not None:
                    undo.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def tuned_for_training(device: torch.device) -> Iterator[None]:
    """Make training fast and reproducible within this block."""
    # This keeps the thread count, but stops MKL from picking fewer threads by itself, which changes rounding. A
    # validation has the same effect, so without this a resumed run would differ. PyTorch has no way to undo it.
    torch.set_num_threads(torch.get_num_threads())
    with ExitStack() as undo:
        undo.enter_context(flushed_denormals())
        if device.type == "cuda":
            # cuDNN plans its attention anew for each shape, and batches of like length have many shapes.
            undo.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
            torch.backends.cuda.enable_cudnn_sdp(False)
        yield
