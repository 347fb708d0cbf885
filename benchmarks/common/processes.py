"""Running other programs, with their output kept in a log."""

import math
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common.errors import BenchmarkError

SEQLENS = (sys.executable, "-m", "seqlens")
_LOG_LINES_SHOWN = 10

_deadline = ContextVar("deadline", default=(math.inf, ""))  # by `time.perf_counter`, with its reason


@dataclass(frozen=True)
class Cost:
    """What a command took, from launch to exit."""

    seconds: float
    gigabytes: float  # resident, at the peak


@contextmanager
def time_limit(seconds: float, reason: str) -> Iterator[None]:
    """Stop any command that `run` is still running so many seconds into this block, and raise an error."""
    token = _deadline.set((time.perf_counter() + seconds, reason))
    try:
        yield
    finally:
        _deadline.reset(token)


def run_on_cpu(command: Sequence[str | Path], log: Path) -> Cost:
    """Run `command` in the log's folder, with any GPU hidden from it."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "WANDB_MODE": "disabled"}
    # Without cached bytecode, a launch would mostly time Python's compiler.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return run(command, log, environment, cwd=log.parent)


def run(
    command: Sequence[str | Path], log: Path, environment: dict[str, str] | None = None, cwd: Path | None = None
) -> Cost:
    """Run `command` with both of its output streams going to `log`, and raise if it fails."""
    with log.open("w") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, cwd=cwd)
        deadline, reason = _deadline.get()
        stopper = threading.Timer(min(deadline - start, threading.TIMEOUT_MAX), os.kill, (process.pid, signal.SIGKILL))
        stopper.start()
        try:
            _, wait_status, usage = os.wait4(process.pid, 0)
        finally:
            stopper.cancel()
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode and start + seconds >= deadline:
        raise BenchmarkError(f"It was stopped, since {reason}.")
    check_status(process, log)
    return Cost(seconds, peak_gigabytes(usage))


def check_status(process: subprocess.Popen, log: Path) -> None:
    """Raise an error that quotes the end of the log, if the finished `process` failed."""
    if process.returncode:
        last_lines = log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
        ending = "\n".join(last_lines)
        raise BenchmarkError(f"{process.args[0]} ended with status {process.returncode}. The end of {log}:\n{ending}")


def peak_gigabytes(usage: resource.struct_rusage) -> float:
    """Return the peak of resident memory, which macOS counts in bytes and Linux in kibibytes."""
    if sys.platform == "darwin":
        return usage.ru_maxrss / 1e9
    return usage.ru_maxrss * 1024 / 1e9
