"""Progress and warnings. They go to standard error, unless the program has set up logging of its own."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
_QUIET_SECONDS = 15


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if logging.getLogger().handlers:
            return
        kind = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            # Looked up each time, since a progress bar swaps it to keep messages above itself.
            print(kind + record.getMessage(), file=sys.stderr, flush=True)
        except OSError:
            return  # a closed terminal or a full log disk must not end a run


log = logging.getLogger("seqlens")
log.addHandler(_StandardError())
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)


class ProgressLog:
    """Speaks only once the work has taken a while, so that quick runs stay quiet."""

    def __init__(self, task: str, total: int) -> None:
        self._task, self._total, self._done = task, total, 0
        self._started = self._spoke = time.monotonic()

    def advance(self, items: int = 1) -> None:
        self._done, now = self._done + items, time.monotonic()
        if now - self._spoke > _QUIET_SECONDS and self._done < self._total:
            self._spoke, left = now, (now - self._started) * (self._total / self._done - 1)
            remaining = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} minutes"
            log.info("%s: %d of %d, about %s left.", self._task, self._done, self._total, remaining)


def with_progress(items: Sequence[Item], task: str) -> Iterator[Item]:
    ticker = ProgressLog(task, len(items))
    for item in items:
        yield item
        ticker.advance()
