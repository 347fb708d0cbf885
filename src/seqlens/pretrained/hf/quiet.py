"""Keeping the warnings and progress bars of transformers off the user's screen, without silencing the host program."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars
from transformers.utils import logging as transformers_logging

from seqlens.core.quiet import ignoring_warnings

_is_quiet = ContextVar("is_quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Drop this thread's Python warnings, and what it logs through transformers below the level of an error.

    Other threads warn and log as before, and the verbosity of transformers is never changed.
    """
    token = _is_quiet.set(True)
    try:
        with _filters:
            yield
    finally:
        _is_quiet.reset(token)


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """Hide the progress bars of transformers and of the hub. The switches are global, so threads must take turns."""
    had_bars = transformers_logging.is_progress_bar_enabled()
    hub_had_bars = not are_progress_bars_disabled()
    transformers_logging.disable_progress_bar()  # this and its opposite switch the hub's bars too
    try:
        yield
    finally:
        if had_bars:
            transformers_logging.enable_progress_bar()
        if hub_had_bars:
            enable_progress_bars()
        else:
            disable_progress_bars()


class _MatchesWhenQuiet(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_quiet.get()


class _QuietWarning(Warning, metaclass=_MatchesWhenQuiet):
    """A category that covers every warning of a quiet thread, and no warning of any other.

    The warnings filters belong to the whole process, and they match a category with `issubclass`.
    """


def _should_log(record: logging.LogRecord) -> bool:
    is_noise = record.name.partition(".")[0] == "transformers" and record.levelno < logging.ERROR
    return not (is_noise and _is_quiet.get())


class _SharedFilters:
    """The filters that `quietly` needs. The first thread to enter installs them, and the last to leave removes them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._install()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()

    def _install(self) -> None:
        self._undo.enter_context(ignoring_warnings(_QuietWarning))
        # A logger's own filters do not see the records of its children, but those of its handlers do.
        for handler in [*logging.getLogger("transformers").handlers, *logging.getLogger().handlers]:
            handler.addFilter(_should_log)
            self._undo.callback(handler.removeFilter, _should_log)


_filters = _SharedFilters()
