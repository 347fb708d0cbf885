"""Training the members of an ensemble, side by side where there are cores for it.

Small networks gain far more from a core each than from sharing all the cores, and they need a process each too, since
they spend much of their time in the interpreter.
"""

from collections.abc import Sequence
from contextlib import ExitStack

import torch

from seqlens.core.errors import Interrupted
from seqlens.core.log import log, only_errors
from seqlens.core.torch_state import thread_count
from seqlens.training.distributed import Distributed
from seqlens.training.process import StopRequest, deferred_signals
from seqlens.workflows.train.run import Run, take_turns
from seqlens.workflows.train.worker import Worker, describe_result

_POLL_SECONDS = 0.1


def count_cores(distributed: Distributed) -> int:
    """Return how many networks can train at once."""
    if distributed.device.type != "cpu" or distributed.size > 1:
        return 1
    return torch.get_num_threads()


def train_members(runs: Sequence[Run], distributed: Distributed, started: float) -> None:
    """Train all the runs within the budget of the first. This process takes its share, beginning with that one."""
    processes = 1
    if _has_only_our_parts(runs[0]):
        processes = min(len(runs), count_cores(distributed))
    threads = torch.get_num_threads() // processes
    numbered = list(enumerate(runs, 1))
    own_runs, *shares = [dict(numbered[index::processes]) for index in range(processes)]
    minutes = runs[0].spec.training.minutes
    log.info("Ensemble: %d networks, %d at a time", len(runs), processes)

    with deferred_signals() as stop_request, ExitStack() as stack:
        workers = []
        for share in shares:
            workers.append(Worker(share, minutes, started, threads))
            stack.callback(workers[-1].stop)
        with thread_count(threads):
            for (number, run), turn in zip(own_runs.items(), take_turns(len(own_runs), minutes, started), strict=True):
                _raise_if_stopped(stop_request, distributed)
                with ExitStack() as quiet:
                    if run.learns_valid:
                        quiet.enter_context(only_errors())
                    run.train(distributed, turn)
                if distributed.is_main:
                    log.info("%s", describe_result(number, run))
        for worker in workers:
            while not worker.wait(_POLL_SECONDS):
                _raise_if_stopped(stop_request, distributed)
        _raise_if_stopped(stop_request, distributed)


def _raise_if_stopped(stop_request: StopRequest, distributed: Distributed) -> None:
    (signal,) = distributed.all_reduce_max(stop_request.signal)
    if signal:
        raise Interrupted(int(signal), "Stopped. The networks are saved as far as they got.")


def _has_only_our_parts(run: Run) -> bool:
    """Return whether a new process would know every part of a run. It lacks those that the user's program added."""
    tokens = run.spec.config.tokens
    parts = [*run.network.modules(), tokens.source, tokens.target]
    return all(type(part).__module__.startswith(("seqlens.", "torch.")) for part in parts)
