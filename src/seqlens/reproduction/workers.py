"""Jobs side by side, each in a process of its own. Small models gain more from that than from threads."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from pydantic import TypeAdapter

from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.core.log import log
from seqlens.reproduction import job as job_module
from seqlens.reproduction.job import Job
from seqlens.training.process import deferred_signals

_POLL_SECONDS = 0.2


def do_jobs(jobs: Sequence[Job], at_once: int, cores: int) -> None:
    """A job that fails does not stop the others."""
    at_once = min(at_once, len(jobs))
    try:
        failures = _side_by_side(jobs, at_once, max(1, cores // at_once)) if at_once > 1 else _in_turn(jobs)
    except Interrupted as stop:
        raise Interrupted(stop.signal, "Stopped. The models are saved as far as they got.", "again") from None
    if failures:
        raise SeqlensError(" ".join(failures))


def _in_turn(jobs: Sequence[Job]) -> list[str]:
    failures = []
    for number, job in enumerate(jobs, 1):
        log.info("Model %d of %d: %s", number, len(jobs), job.run.name)
        try:
            job.do()
        except SeqlensError as error:
            failures.append(f"{job.run.name} failed: {error}")
    return failures


def _side_by_side(jobs: Sequence[Job], at_once: int, threads: int) -> list[str]:
    workers = _Workers(threads)
    with deferred_signals() as request, ThreadPoolExecutor(at_once) as pool:
        futures = [pool.submit(workers.do, job) for job in jobs]
        try:
            while wait(futures, _POLL_SECONDS).not_done and not request.signal:
                pass
        finally:
            workers.stop()
    if request.signal:
        raise Interrupted(request.signal, "Stopped.")
    return [failure for future in futures if (failure := future.result())]


class _Workers:
    def __init__(self, threads: int) -> None:
        self._environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
        self._environment["PYTHONIOENCODING"] = "utf-8"
        self._processes: list[subprocess.Popen[str]] = []
        self._lock, self._stopped = threading.Lock(), False

    def do(self, job: Job) -> str | None:
        """Passes the worker's messages on under the model's name, and gives the reason if it failed."""
        command = [sys.executable, "-m", job_module.__name__, TypeAdapter(Job).dump_json(job).decode()]
        with self._lock:
            if self._stopped:
                return None
            process = subprocess.Popen(command, env=self._environment, stderr=subprocess.PIPE, encoding="utf-8")
            self._processes.append(process)
        line = ""
        with process:
            for line in process.stderr or ():
                log.info("%s: %s", job.run.name, line.rstrip())
        reason = line.strip() if process.returncode == 1 else f"its process ended with status {process.returncode}."
        return f"{job.run.name} failed: {reason}" if process.returncode else None

    def stop(self) -> None:
        """A worker that is training ends its step and saves."""
        with self._lock:
            self._stopped = True
            for process in self._processes:
                process.terminate()
