"""A process that trains some members of an ensemble. `python -m` runs its side, and `Worker` is the other.

The worker reads one pickled `Order` from its standard input, and writes a line of JSON for each thing that it has to
say. It ends at once when that input is closed, so it never outlives the process that holds the folder's lock.
"""

import json
import os
import pickle
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from contextvars import copy_context
from dataclasses import dataclass

import torch

from seqlens.core.errors import Interrupted, SeqlensError
from seqlens.core.log import log, only_errors
from seqlens.core.option_names import by_interface, command_line
from seqlens.core.runtime import tune_process
from seqlens.training.distributed import Distributed
from seqlens.training.process import tuned_for_training
from seqlens.workflows.train.run import Run, take_turns


@dataclass(frozen=True)
class Order:
    """What a worker is to do.

    Attributes:
        runs: The runs to train one after another, by the numbers of their members.
        minutes: The budget of the whole ensemble, if that is in minutes.
        started: The `time.monotonic()` from which it counts. That clock is the same in all processes.
        on_command_line: Whether errors should name flags, and not arguments.
    """

    runs: dict[int, Run]
    minutes: float | None
    started: float
    on_command_line: bool


class Worker:
    """Starts a worker with a number of threads, and logs what it says. `stop` must be called in the end."""

    def __init__(self, runs: dict[int, Run], minutes: float | None, started: float, threads: int) -> None:
        order = pickle.dumps(Order(runs, minutes, started, by_interface("cli", "python") == "cli"))
        environment = os.environ | {
            "OMP_NUM_THREADS": str(threads),
            "MKL_NUM_THREADS": str(threads),
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        # In a session of its own, Ctrl-C reaches it only once: through `stop`.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        self._error: str | None = None
        self._listener = threading.Thread(target=copy_context().run, args=(self._converse, order), daemon=True)
        self._listener.start()

    def wait(self, seconds: float) -> bool:
        """Wait a while for the worker to end, and return whether it has. Raise its error, if it had one."""
        self._listener.join(seconds)
        if self._listener.is_alive():
            return False
        status = self._process.wait()
        if status:
            raise SeqlensError(self._error or f"A process that trained a part of the ensemble ended with {status}.")
        return True

    def stop(self) -> None:
        """End the worker. If it is training, it finishes its step and saves."""
        with suppress(BrokenPipeError), self._process:
            self._process.terminate()
            self._listener.join()

    def _converse(self, order: bytes) -> None:
        assert self._process.stdin is not None and self._process.stdout is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(order)
            self._process.stdin.flush()
        for line in self._process.stdout:
            with suppress(ValueError, TypeError):  # a library may print too
                kind, text = json.loads(line)
                if kind == "error":
                    self._error = text
                else:
                    log.info("%s", text)


def describe_result(number: int, run: Run) -> str:
    """Say in one line how a member's run has ended."""
    last = run.folder.read_history()[-1]
    if run.learns_valid:
        return f"Network {number}: {last['step']:,} steps, on the held-out pairs too"
    return f"Network {number}: {last['step']:,} steps, {last['metric']} {last['valid_score']:.1f}"


def _serve() -> int:
    tune_process()
    order = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_input, daemon=True).start()
    distributed = Distributed(torch.device("cpu"))
    with ExitStack() as stack:
        stack.enter_context(tuned_for_training(distributed.device))
        stack.enter_context(only_errors())
        if order.on_command_line:
            stack.enter_context(command_line())
        turns = take_turns(len(order.runs), order.minutes, order.started)
        try:
            for (number, run), turn in zip(order.runs.items(), turns, strict=True):
                run.train(distributed, turn)
                _say("info", describe_result(number, run))
        except (SeqlensError, Interrupted) as error:
            _say("error", str(error))
            return 1
    return 0


def _say(kind: str, text: str) -> None:
    print(json.dumps([kind, text]), flush=True)


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    os._exit(_serve())  # all is saved, and the ensemble should not wait while the interpreter tidies up
