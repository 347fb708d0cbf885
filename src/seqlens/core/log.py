"""Progress messages and warnings.

They go to the logger `seqlens`, at whatever level the host program has set. A program that has set up no logging
gets them on standard error, the progress messages included.
"""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 15

_only_errors = ContextVar("only_errors", default=False)


class _Log(logging.LoggerAdapter[logging.Logger]):
    """Adds the fallback to standard error without giving the logger a handler or a level, which are the host's."""

    def isEnabledFor(self, level: int) -> bool:
        if _only_errors.get() and level < logging.ERROR:
            return False
        if self._is_unconfigured():
            return level >= logging.INFO
        return self.logger.isEnabledFor(level)

    def log(self, level: int, msg: object, *args: object, **kwargs: object) -> None:
        if not self.isEnabledFor(level):
            return
        if self.logger.hasHandlers():
            self.logger.log(level, msg, *args, stacklevel=2)
        else:
            _print(logging.LogRecord(self.logger.name, level, "", 0, msg, args, None))

    def _is_unconfigured(self) -> bool:
        has_default_levels = self.logger.level == logging.NOTSET and logging.root.level == logging.WARNING
        is_disabled = self.logger.disabled or logging.root.manager.disable >= logging.INFO
        return has_default_levels and not is_disabled and not self.logger.hasHandlers()


def _print(record: logging.LogRecord) -> None:
    message = record.getMessage()
    if record.levelno >= logging.WARNING:
        message = f"{record.levelname.lower()}: {message}"
    # A closed terminal or a full disk must not end a run.
    with suppress(OSError, ValueError):
        # The stream is looked up each time, since a progress bar swaps it to keep messages above itself.
        print(message, file=sys.stderr, flush=True)


log = _Log(logging.getLogger("seqlens"))


@contextmanager
def only_errors() -> Iterator[None]:
    """Drop all messages but errors within this block."""
    token = _only_errors.set(True)
    try:
        yield
    finally:
        _only_errors.reset(token)


class ProgressLog:
    """Logs how far a long task has come. It starts only after a while, so that quick tasks stay quiet."""

    def __init__(self, task: str, total: int) -> None:
        self._task = task
        self._total = total
        self._done = 0
        self._started_at = time.monotonic()
        self._logged_at = self._started_at

    def advance(self, items: int = 1) -> None:
        """Count some items as done, and log a line if one is due."""
        self._done += items
        now = time.monotonic()
        if now - self._logged_at <= _QUIET_SECONDS or self._done >= self._total:
            return
        self._logged_at = now
        seconds_left = (now - self._started_at) * (self._total / self._done - 1)
        log.info("%s: %d of %d, about %s left.", self._task, self._done, self._total, _duration(seconds_left))


def with_progress(items: Sequence[Item], task: str) -> Iterator[Item]:
    """Yield the items, and log the progress if working through them takes long."""
    progress = ProgressLog(task, len(items))
    for item in items:
        yield item
        progress.advance()


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes"
