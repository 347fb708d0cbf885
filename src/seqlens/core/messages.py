"""Progress and warnings. They go to standard error, unless the program has set up logging of its own."""

import logging
import sys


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
