"""The boundary between a host program and seqlens. Every public function that does real work goes through it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from seqlens.core.errors import SeqlensError, note_if_only_runtime

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# On a CPU, PyTorch reports a failed allocation as a plain RuntimeError.
_ALLOCATION_FAILURES = ("can't allocate memory", "not enough memory", "out of memory", "size calculation overflowed")


def entry_point(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a public function behave the same wherever it is called from.

    NumPy scalars among the arguments become Python numbers, the caller's modes of torch are suspended,
    and running out of memory raises a `SeqlensError`.
    """

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        args = tuple(map(plain_scalar, args))
        kwargs = {name: plain_scalar(value) for name, value in kwargs.items()}
        try:
            with _default_torch_modes():
                return function(*args, **kwargs)
        except ModuleNotFoundError as error:
            note_if_only_runtime(error)
            raise
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise SeqlensError(
                    "There is not enough memory for this. Use a smaller network, batch or beam, or shorter inputs."
                ) from error
            _blame_default_dtype(error)
            raise

    return call


def plain_scalar(value: Any) -> Any:
    """Return a NumPy scalar as the Python number or string that it holds, and any other value unchanged."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, numpy.generic):
        return value.item()
    return value


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error means that an allocation failed, on any device."""
    if isinstance(error, MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(words in str(error) for words in _ALLOCATION_FAILURES)


def _blame_default_dtype(error: Exception) -> None:
    """Name an unusual default dtype as the cause of a failure. All threads share it, so it cannot be suspended."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.get_default_dtype() != torch.float32:
        raise SeqlensError(
            f"PyTorch's default dtype is {torch.get_default_dtype()}, and seqlens needs torch.float32. "
            "Call torch.set_default_dtype(torch.float32) first."
        ) from error


@contextmanager
def _default_torch_modes() -> Iterator[None]:
    """Leave the caller's `no_grad`, `inference_mode`, `autocast` and default device. These affect no other thread."""
    if "torch" not in sys.modules:  # some entry points need no torch, and must not wait for its import
        yield
        return
    import torch

    threads = torch.get_num_threads()
    with ExitStack() as modes:
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.enable_grad())
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):
                modes.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":
            modes.enter_context(torch.device("cpu"))
        try:
            yield
        finally:
            if torch.get_num_threads() != threads:  # CTranslate2 sets the count of the OpenMP that it shares with torch
                torch.set_num_threads(threads)
