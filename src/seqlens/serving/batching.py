"""Running the requests that arrive together as one batch.

A request starts at once if the model is free, and those that arrive while it is busy make up the next batch. The queue
belongs to the event loop, so it needs no lock.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# A batch is kept short, so that a large request takes turns with small ones, and stops soon if it is abandoned.
_BATCH_ITEMS = 256
_BATCH_WORK = 20_000
# The longest pause between two batches, as a share of the last one's time and in seconds.
_PAUSE_SHARE = 0.5
_PAUSE_SECONDS = 0.02


class Task(NamedTuple):
    """What a request needs of the model.

    Attributes:
        run: Returns a result for each of some items. Tasks whose `run` is equal share their batches.
        items: The request's inputs.
        work: The work of each item, as in `limits.py`.
    """

    run: Callable[[list[Any]], list[bytes]]
    items: Sequence[Any]
    work: Sequence[int]


@dataclass(eq=False)
class _Job:
    task: Task
    future: asyncio.Future[list[bytes]]
    results: list[bytes] = field(default_factory=list)


class _Share(NamedTuple):
    """The items of one job that are in a batch."""

    job: _Job
    items: Sequence[Any]


class Batcher:
    """A queue of tasks, and the one thread that runs them."""

    def __init__(self) -> None:
        self.waiting_work = 0
        self._queue: deque[_Job] = deque()
        self._arrival = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "seqlens-model")
        self._runner: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return self._runner is None or self._runner.done()

    def submit(self, task: Task) -> asyncio.Future[list[bytes]]:
        """Queue a task, and return the future of its results. Cancelling that drops whatever has not started."""
        job = _Job(task, asyncio.get_running_loop().create_future())
        if not task.items:
            job.future.set_result([])
            return job.future
        self.waiting_work += sum(task.work)
        self._queue.append(job)
        self._arrival.set()
        job.future.add_done_callback(lambda _: self._forget(job))
        if self.is_idle:
            self._runner = asyncio.create_task(self._run())
        return job.future

    def close(self) -> None:
        """Wait for the batch that is running, and end the thread."""
        self._thread.shutdown()

    async def _run(self) -> None:
        while shares := self._next_batch():
            started_at = time.monotonic()
            await self._run_batch(shares)
            clients = len(shares) + len(self._queue)
            self._queue.extend(job for job, _ in shares if not job.future.done())
            if clients > 1:
                await self._gather(clients, min(_PAUSE_SHARE * (time.monotonic() - started_at), _PAUSE_SECONDS))

    async def _gather(self, clients: int, seconds: float) -> None:
        """Give the clients that were just answered a moment to ask again.

        Otherwise they would form two groups that take turns, and a small batch takes nearly as long as a large one.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while len(self._queue) < clients and self.waiting_work < _BATCH_WORK:
                    self._arrival.clear()
                    await self._arrival.wait()

    def _next_batch(self) -> list[_Share]:
        """Take items from the first job in the queue, and from the later ones that can run with it."""
        shares: list[_Share] = []
        passed_over: deque[_Job] = deque()
        room_for_items = _BATCH_ITEMS
        room_for_work = _BATCH_WORK
        for job in self._queue:
            if job.future.done():
                continue
            start = len(job.results)
            count = 0
            if not shares:
                count = max(1, _fitting(job.task.work[start:], room_for_items, room_for_work))
            elif job.task.run == shares[0].job.task.run:
                count = _fitting(job.task.work[start:], room_for_items, room_for_work)
            if not count:
                passed_over.append(job)
                continue
            shares.append(_Share(job, job.task.items[start : start + count]))
            room_for_items -= count
            room_for_work -= sum(job.task.work[start : start + count])
        self._queue = passed_over
        return shares

    async def _run_batch(self, shares: list[_Share]) -> None:
        """Run a batch. If it fails, run each half again, until the failure belongs to one request."""
        shares = [share for share in shares if not share.job.future.done()]
        if not shares:
            return
        run = shares[0].job.task.run
        items = [item for share in shares for item in share.items]
        outcome = await asyncio.get_running_loop().run_in_executor(self._thread, _attempt, run, items)
        if not isinstance(outcome, Exception):
            self._hand_out(shares, outcome)
        elif len(shares) > 1:
            middle = len(shares) // 2
            await self._run_batch(shares[:middle])
            await self._run_batch(shares[middle:])
        elif not shares[0].job.future.done():
            shares[0].job.future.set_exception(outcome)

    def _hand_out(self, shares: list[_Share], results: list[bytes]) -> None:
        end = 0
        for job, items in shares:
            start = end
            end += len(items)
            if job.future.done():
                continue
            done = len(job.results)
            self.waiting_work -= sum(job.task.work[done : done + len(items)])
            job.results += results[start:end]
            if len(job.results) == len(job.task.items):
                job.future.set_result(job.results)

    def _forget(self, job: _Job) -> None:
        self.waiting_work -= sum(job.task.work[len(job.results) :])
        if job.future.cancelled() and job in self._queue:
            self._queue.remove(job)


def _fitting(work: Sequence[int], room_for_items: int, room_for_work: int) -> int:
    """Return how many of the first items fit into what is left of a batch."""
    count = 0
    for amount in work[:room_for_items]:
        room_for_work -= amount
        if room_for_work < 0:
            break
        count += 1
    return count


def _attempt(run: Callable[[list[Any]], list[bytes]], items: list[Any]) -> list[bytes] | Exception:
    """Return the results for some items, or the failure in a form that a future can hold."""
    try:
        results = run(items)
    except BaseException as error:  # a panic of a Rust library is no Exception, and must not end the queue
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            return error
        failure = RuntimeError(repr(error))
        failure.__cause__ = error
        return failure
    if len(results) != len(items):  # the results would go to the wrong requests
        return RuntimeError(f"There are {len(results)} results for {len(items)} inputs.")
    return results
