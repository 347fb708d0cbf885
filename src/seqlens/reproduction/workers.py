"""Executes several jobs at once, each in a process of its own. Small models gain more from that than from threads."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from pydantic import TypeAdapter

from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.core.log import log
from seqlens.core.option_names import by_interface
from seqlens.reproduction.job import Job
from seqlens.training.process import deferred_signals

_POLL_SECONDS = 0.2


def execute_jobs(jobs: Sequence[Job], max_workers: int, cores: int) -> None:
    """Execute the jobs in this process, or in up to `max_workers` processes that share `cores`.

    A job that fails does not stop the others. One error at the end names every failure.
    """
    workers = min(max_workers, len(jobs))
    try:
        if workers > 1:
            threads_per_worker = max(1, cores // workers)
            failures = _execute_in_workers(jobs, workers, threads_per_worker)
        else:
            failures = _execute_in_turn(jobs)
    except Interrupted as stop:
        raise Interrupted(stop.signal, "Stopped. The models are saved as far as they got.", "again") from None
    if failures:
        raise SeqlensError(" ".join(failures))


def _execute_in_turn(jobs: Sequence[Job]) -> list[str]:
    """Execute the jobs one after another in this process, and return a message for each that failed."""
    failures = []
    for number, job in enumerate(jobs, 1):
        log.info("Model %d of %d: %s", number, len(jobs), job.run.name)
        try:
            job.execute()
        except SeqlensError as error:
            failures.append(f"{job.run.name} failed: {error}")
    return failures


def _execute_in_workers(jobs: Sequence[Job], workers: int, threads_per_worker: int) -> list[str]:
    """Execute the jobs in worker processes, and return a message for each that failed. A thread waits on each."""
    processes = _WorkerProcesses(threads_per_worker)
    with deferred_signals() as request, ThreadPoolExecutor(workers) as pool:
        futures = [pool.submit(processes.execute, job) for job in jobs]
        try:
            while not request.signal:
                _, running = wait(futures, _POLL_SECONDS)
                if not running:
                    break
        finally:
            processes.stop()
    if request.signal:
        raise Interrupted(request.signal, "Stopped.")
    messages = [future.result() for future in futures]
    return [message for message in messages if message is not None]


class _WorkerProcesses:
    """Starts a process for each job, and can stop them all. Its methods may be called from different threads."""

    def __init__(self, threads_per_worker: int) -> None:
        self._environment = os.environ | {
            "OMP_NUM_THREADS": str(threads_per_worker),
            "MKL_NUM_THREADS": str(threads_per_worker),
            "PYTHONIOENCODING": "utf-8",
        }
        self._interface = by_interface("cli", "python")  # read here, since the pool's threads do not inherit it
        self._processes: list[subprocess.Popen[str]] = []
        self._lock = threading.Lock()
        self._stopped = False

    def execute(self, job: Job) -> str | None:
        """Run one worker to its end, logging its messages under the model's name. If it failed, return why."""
        job_json = TypeAdapter(Job).dump_json(job).decode()
        command = [sys.executable, "-m", Job.__module__, job_json, self._interface]
        with self._lock:
            if self._stopped:
                return None
            process = subprocess.Popen(command, env=self._environment, stderr=subprocess.PIPE, encoding="utf-8")
            self._processes.append(process)

        last_line = ""
        with process:
            assert process.stderr is not None
            for line in process.stderr:
                log.info("%s: %s", job.run.name, line.rstrip())
                last_line = line

        if process.returncode == 0:
            return None
        if process.returncode == 1:  # an error, whose message comes last
            return f"{job.run.name} failed: {last_line.strip()}"
        return f"{job.run.name} failed: its process ended with status {process.returncode}."

    def stop(self) -> None:
        """Ask every worker to stop, and start no more. One that is training ends its step and saves."""
        with self._lock:
            self._stopped = True
            for process in self._processes:
                process.terminate()
