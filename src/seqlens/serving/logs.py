"""The log of a server, which must stay short however many requests go wrong."""

import logging
import math
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from seqlens.core.log import log
from seqlens.inference.diagnostics import Diagnostics

_QUIET_SECONDS = 60
_NO_RESULT = "Inputs that got no result, whose answers say why"


class Throttle(logging.Filter):
    """Lets each kind of message through once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[object, float] = {}

    def allows(self, kind: object) -> bool:
        now = time.monotonic()
        if now - self._logged_at.get(kind, -math.inf) < _QUIET_SECONDS:
            return False
        self._logged_at[kind] = now
        return True

    def filter(self, record: logging.LogRecord) -> bool:
        return self.allows((record.pathname, record.lineno))

    def log_failure(self, what: str, error: BaseException | None) -> None:
        """Log an unexpected error with its traceback, unless one of its type was logged a moment ago."""
        if self.allows(type(error)):
            details = "".join(traceback.format_exception(error)) if error else ""
            log.error("%s. Its like is logged once a minute at most.\n%s", what.rstrip("."), details.rstrip())


class QuietDiagnostics(Diagnostics):
    """Counts the inputs without a result, where a command would warn of each at once."""

    def __init__(self) -> None:
        super().__init__("input")

    def problem(self, line: int, problem: str) -> None:
        self._doubts.add(_NO_RESULT, line)


class WarningLog:
    """Gathers the warnings that `seqlens predict` gives at its end, and logs them once a minute."""

    def __init__(self) -> None:
        self.diagnostics = QuietDiagnostics()
        self._throttle = Throttle()

    def flush_if_due(self) -> None:
        if self._throttle.allows("warnings"):
            self.flush()

    def flush(self) -> None:
        self.diagnostics.warn()
        self.diagnostics = QuietDiagnostics()


@contextmanager
def throttled_uvicorn() -> Iterator[None]:
    """Uvicorn warns of every request that is not HTTP. Within this block it does so once a minute."""
    logger = logging.getLogger("uvicorn.error")
    throttle = Throttle()
    logger.addFilter(throttle)
    try:
        yield
    finally:
        logger.removeFilter(throttle)
