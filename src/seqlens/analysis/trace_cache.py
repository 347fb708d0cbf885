"""A stream of traces that can be read more than once, within a bounded amount of memory."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import torch
from torch import Tensor

from seqlens.core.trace import Trace

_MEMORY_BYTES = 256 << 20
_DISK_BYTES = 8 << 30


class TraceCache:
    """Keeps traces in memory, then in a nameless temporary file. Where that is full too, the model runs again.

    Only the first reading has the values and the states.
    """

    def __init__(
        self, run: Callable[[], Iterable[Trace]], memory_bytes: int = _MEMORY_BYTES, disk_bytes: int = _DISK_BYTES
    ) -> None:
        self._run, self._memory_left, self._disk_left = run, memory_bytes, disk_bytes
        self._kept: list[Trace] = []
        self._file: IO[bytes] | None = None
        self._written = 0
        self._is_whole: bool | None = None  # None before the first reading

    def __iter__(self) -> Iterator[Trace]:
        if self._is_whole is None:
            self._is_whole, is_whole = False, True
            for trace in self._run():
                is_whole = is_whole and self._keep(_slimmed(trace))
                yield trace
            self._is_whole = is_whole
        elif self._is_whole:
            yield from self._kept
            if self._file is not None:
                self._file.seek(0)
                yield from (pickle.load(self._file) for _ in range(self._written))
        else:
            yield from self._run()

    def _keep(self, trace: Trace) -> bool:
        tensors = (part for layer in trace.attention for part in vars(layer).values() if isinstance(part, Tensor))
        size = sum(tensor.nbytes for tensor in tensors)
        self._memory_left -= size
        if self._memory_left >= 0:
            self._kept.append(trace)
            return True
        with suppress(OSError):
            file = self._file or self._open()
            self._disk_left -= size
            if self._disk_left >= 0:
                _Pickler(file, protocol=5).dump(trace)
                file.flush()
                self._written += 1
                return True
        self._kept.clear()
        with suppress(OSError):
            if self._file is not None:
                self._file.close()
        return False

    def _open(self) -> IO[bytes]:
        self._disk_left = min(self._disk_left, shutil.disk_usage(tempfile.gettempdir()).free // 2)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        return self._file


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A tensor's memory goes to the file as it lies, without the copies that torch's own way makes."""
        if not isinstance(value, Tensor):
            return NotImplemented
        order = sorted(range(value.ndim), key=lambda axis: -value.stride()[axis])
        return _restored, (value.permute(order).contiguous().numpy(), [order.index(axis) for axis in sorted(order)])


def _restored(array: Any, order: list[int]) -> Tensor:
    return torch.from_numpy(array).permute(order)


def _slimmed(trace: Trace) -> Trace:
    attention = [replace(layer, values=layer.values[..., :0].clone()) for layer in trace.attention]
    return replace(trace, attention=attention, encoder_states=None, decoder_states=None)
