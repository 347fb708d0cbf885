"""The suite `speed`: training, decoding and start-up. `Ratio` is how many times faster we are than the best peer."""

import math
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.common.processes import run_on_cpu, time_limit
from benchmarks.common.rows import Figures, Job, Row, Suite, Target, at_least, at_most
from benchmarks.common.workspace import Workspace
from benchmarks.speed import measures
from benchmarks.speed.side_by_side import (
    OURS,
    add_systems_option,
    label_by_system,
    load_measurements,
    peers_of,
    save_measurement,
    start_afresh,
)
from benchmarks.speed.systems import PEERS, SYSTEMS
from benchmarks.speed.systems.base import System
from benchmarks.speed.workloads import DEFAULT, LSTM, TRANSFORMER

_HELP_RUNS = 5
_MAX_SLOWDOWN = 10
_TOO_SLOW = f"seqlens had taken {_MAX_SLOWDOWN} times as long as its peer"
_WALL_TIME = "seconds to measure"


@dataclass(frozen=True)
class Comparison:
    """A row's measurement: the same thing for seqlens and for its peers, in turn, so that all meet the same machine."""

    name: str
    measure: Callable[[System, Workspace], Figures]
    figure: str  # the one that is compared
    lower_is_better: bool = False
    peers: tuple[str, ...] = ("eole",)  # the row fails without these
    slower_peers: tuple[str, ...] = ("joeynmt", "yoyodyne")  # measured only when --systems names them
    rounds: int = 1  # each system keeps its best, since a shared machine has slow spells
    needs: "Comparison | None" = None  # whose model or figures this one uses; run only for a system that has none

    def __call__(self, job: Job) -> Figures:
        start_afresh(job, self.name)
        required = [*self.peers, OURS]
        chosen = job.options.systems or required
        # The peers go first, since their time bounds ours.
        systems = [name for name in [*self.peers, *self.slower_peers, OURS] if name in chosen]
        for _ in range(self.rounds):
            for name in systems:
                self.measure_system(name, job.workspace)

        measurements = load_measurements(job.workspace, self.name, required)
        ours = measurements[OURS][self.figure]
        best_peer = self._best(peers_of(measurements))[self.figure]
        ratio = best_peer / ours if self.lower_is_better else ours / best_peer
        return {"Ratio": ratio, **label_by_system(measurements)}

    def measure_system(self, name: str, workspace: Workspace) -> None:
        """Measure each variant of one system once, and save the best of these and of any earlier round."""
        if self.needs and name not in load_measurements(workspace, self.needs.name):
            self.needs.measure_system(name, workspace)
        for variant in SYSTEMS[name].variants():
            system = SYSTEMS[name](workspace.work, variant)
            version = system.install()
            measurements = load_measurements(workspace, self.name)
            start = time.perf_counter()
            with time_limit(self._seconds_allowed(name, measurements), _TOO_SLOW):
                figures = self.measure(system, workspace)
            figures[_WALL_TIME] = time.perf_counter() - start
            print(f"{self.name}: {name} ({variant}) {figures[self.figure]:,.6g} {self.figure}", file=sys.stderr)
            best = self._best([figures, measurements.get(name, figures)])
            save_measurement(workspace, self.name, name, version, best)

    def _seconds_allowed(self, name: str, measurements: dict[str, Figures]) -> float:
        peer_seconds = [figures[_WALL_TIME] for figures in peers_of(measurements)]
        if name != OURS or not peer_seconds:
            return math.inf
        return _MAX_SLOWDOWN * min(peer_seconds)

    def as_row(self, *targets: Target) -> Row:
        return Row(self.name, self, targets)

    def _best(self, measurements: Iterable[Figures]) -> Figures:
        choose = min if self.lower_is_better else max
        return choose(measurements, key=lambda figures: figures[self.figure])


def _time_help(job: Job) -> Figures:
    """Time `seqlens --help`, as the median of several runs."""
    command = [Path(sys.executable).with_name("seqlens"), "--help"]
    costs = [run_on_cpu(command, job.folder / "help.log") for _ in range(_HELP_RUNS)]
    return {"Seconds": median(cost.seconds for cost in costs)}


def _lstm_decoding(name: str, beam: int, rounds: int) -> Comparison:
    return Comparison(name, partial(measures.lstm_decoding, beam=beam), "words/s", rounds=rounds, needs=_TRAIN_LSTM)


def _transformer_decoding(name: str, beam: int) -> Comparison:
    measure = partial(measures.transformer_decoding, beam=beam)
    return Comparison(name, measure, "sentences/s", peers=("ctranslate2",), slower_peers=())


_TRAIN_LSTM = Comparison("train-lstm", partial(measures.training, workload=LSTM), "tokens/s", rounds=2)
_TRAIN_TRANSFORMER = Comparison(
    "train-transformer",
    partial(measures.training, workload=TRANSFORMER),
    "tokens/s",
    slower_peers=("joeynmt",),  # Yoyodyne cannot batch by tokens
)
_FLOPS = Comparison(
    "flops", measures.useful_flops, "% of the limit", slower_peers=("joeynmt",), needs=_TRAIN_TRANSFORMER
)
_AGAINST_FIRST_RELEASE = {"peers": ("first-release",), "slower_peers": ()}
_TRAIN_DEFAULT = Comparison(
    "train-default", partial(measures.training, workload=DEFAULT), "tokens/s", rounds=2, **_AGAINST_FIRST_RELEASE
)
_ONE_WORD = Comparison(
    "one-word",
    measures.one_word,
    "milliseconds",
    lower_is_better=True,
    rounds=3,
    needs=_TRAIN_DEFAULT,
    **_AGAINST_FIRST_RELEASE,
)
_FIRST_STEP = Comparison("first-step", measures.first_step, "seconds", lower_is_better=True, peers=PEERS)

ROWS = [
    _TRAIN_LSTM.as_row(at_least("Ratio", 1.5, aim=2.5)),
    _TRAIN_TRANSFORMER.as_row(at_least("Ratio", 1.4, aim=2.5)),
    _TRAIN_DEFAULT.as_row(at_least("Ratio", 1.4, aim=2)),
    _FLOPS.as_row(),
    _lstm_decoding("greedy", beam=1, rounds=2).as_row(at_least("Ratio", 2, aim=3)),
    _lstm_decoding("beam", beam=5, rounds=1).as_row(at_least("Ratio", 2, aim=3)),
    _ONE_WORD.as_row(at_least("Ratio", 2, aim=4)),
    _transformer_decoding("transformer-greedy", beam=1).as_row(at_least("Ratio", 0.6, aim=1)),
    _transformer_decoding("transformer-beam", beam=5).as_row(at_least("Ratio", 0.6, aim=1)),
    Row("help", _time_help, [at_most("Seconds", 0.3)]),
    _FIRST_STEP.as_row(at_least("Ratio", 1)),
]
SUITE = Suite(lambda options: ROWS, add_systems_option)
