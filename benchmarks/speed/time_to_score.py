"""The suite `score`: how soon seqlens, with default options, reaches the score of a rival that had a fixed time.

1. The rival trains with three seeds. Its mean score on the validation data is the score to reach.
2. With the first seed, bisection finds the shortest budget of a fixed geometric series that reaches it.
3. That budget must also reach it in the mean of three seeds, or else the next longer one is tried.
4. Only then is the test set decoded, once for each of the six models.

Times run from launch to exit. Each run is saved as it ends, so `--resume` loses at most one.
"""

import sys
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.hardware import describe_hardware
from benchmarks.common.rows import Figures, Job, Row, Suite, Target, at_least, at_most
from benchmarks.common.workspace import Workspace
from benchmarks.speed.corpora import Corpus, Split, prepare_corpus
from benchmarks.speed.side_by_side import OURS, add_systems_option, label_by_system
from benchmarks.speed.systems import SYSTEMS

BUDGETS = [round(0.1 * 2 ** (rung / 4), 3) for rung in range(24)]  # minutes: 6 seconds, and each 19% more, to 5.4
SEEDS = (1, 2, 3)
_BEAM = 5


@dataclass(frozen=True)
class Rival:
    """A system whose score is to be reached."""

    name: str
    minutes: float  # that it trains for. Phonetisaurus takes what it takes, and this only bounds our own budgets


class Runs:
    """The training runs on one corpus, each made once and then kept in the work folder."""

    def __init__(self, corpus: Corpus, workspace: Workspace) -> None:
        self._corpus = corpus
        self._workspace = workspace

    def figures(self, name: str, minutes: float, seed: int, split: Split = "valid") -> Figures:
        """Return the figures of a run, with its score on `split` under that name."""
        key = f"score-runs/{self._corpus.folder.name}/{name}/{minutes:g}-seed-{seed}".replace(".", "_")
        record = self._workspace.load(key)
        system = SYSTEMS[name](self._workspace.work)
        if record.get("hardware") != describe_hardware():
            record = {"version": system.install(), "hardware": describe_hardware()}
            training = system.train_for(minutes, self._corpus, self._workspace.empty_folder(key), seed)
            seconds = time.time() - training.launched
            record["figures"] = {"seconds": seconds}
        figures = record["figures"]
        if split not in figures:
            outputs = system.decode(self._corpus, self._workspace.folder(key), _BEAM, split).outputs
            figures[split] = self._corpus.score(outputs, split)
            self._workspace.save(key, record)
            print(f"{key}: {figures[split]:.2f} on {split} after {figures['seconds']:.0f} s", file=sys.stderr)
        return figures

    def merit(self, name: str, minutes: float, seeds: Sequence[int]) -> float:
        """Return the mean validation score, signed so that more is better."""
        score = fmean(self.figures(name, minutes, seed)["valid"] for seed in seeds)
        return -score if self._corpus.metric == "word error" else score

    def summary(self, name: str, minutes: float) -> Figures:
        """Score the test set with each seed's model, and return the means."""
        runs = [self.figures(name, minutes, seed, "test") for seed in SEEDS]
        metric = self._corpus.metric
        tests = [run["test"] for run in runs]
        return {
            "seconds": fmean(run["seconds"] for run in runs),
            f"validation {metric}": fmean(run["valid"] for run in runs),
            f"test {metric}": fmean(tests),
            f"range of test {metric}": max(tests) - min(tests),
        }

    def forget(self, name: str) -> None:
        self._workspace.forget_all(f"score-runs/{self._corpus.folder.name}/{name}".replace(".", "_"))


def find_crossing(budgets: Sequence[float], reaches: Callable[[float, Sequence[int]], bool]) -> float:
    """Return the shortest budget that `reaches` the score with the first seed, and then in the mean of all."""
    first = bisect_left(budgets, True, key=lambda minutes: reaches(minutes, SEEDS[:1]))
    for minutes in budgets[first:]:
        if reaches(minutes, SEEDS):
            return minutes
    raise BenchmarkError(f"seqlens does not reach the score in {budgets[-1]:g} minutes.")


def _time_to_score(job: Job, corpus_name: str, rival: Rival) -> Figures:
    runs = Runs(prepare_corpus(corpus_name, job.workspace), job.workspace)
    _start_afresh(job, runs, corpus_name, [rival.name, OURS])
    to_reach = runs.merit(rival.name, rival.minutes, SEEDS)
    budgets = [minutes for minutes in BUDGETS if minutes <= 1.1 * rival.minutes]
    minutes = find_crossing(budgets, lambda minutes, seeds: runs.merit(OURS, minutes, seeds) >= to_reach)

    ours = runs.summary(OURS, minutes)
    theirs = runs.summary(rival.name, rival.minutes)
    ratios = {"Times sooner": theirs["seconds"] / ours["seconds"], "Times as long": ours["seconds"] / theirs["seconds"]}
    return ratios | {"Budget, minutes": minutes} | label_by_system({OURS: ours, rival.name: theirs})


_forgotten: set[tuple[str, str]] = set()  # in this process, whose rows share their runs


def _start_afresh(job: Job, runs: Runs, corpus_name: str, names: list[str]) -> None:
    """Forget the runs of earlier commands, but for those that `--resume` or `--systems` keeps."""
    if job.options.resume:
        return
    for name in names:
        if name in (job.options.systems or names) and (corpus_name, name) not in _forgotten:
            runs.forget(name)
            _forgotten.add((corpus_name, name))


def _row(group: str, corpus_name: str, rival: Rival, target: Target) -> Row:
    return Row(f"{group}/{rival.name}", partial(_time_to_score, corpus_name=corpus_name, rival=rival), [target])


_EOLE = Rival("eole", 5)
_FIRST_RELEASE = Rival("first-release", 3)
ROWS = [
    _row("french", "french", Rival("phonetisaurus", 1.5), at_most("Times as long", 4, aim=1)),
    _row("cmudict", "cmudict", _EOLE, at_least("Times sooner", 3, aim=5)),
    _row("cmudict", "cmudict", _FIRST_RELEASE, at_least("Times sooner", 1.5, aim=2.5)),
    _row("multi30k", "multi30k-4k", _EOLE, at_least("Times sooner", 3, aim=5)),
    _row("multi30k", "multi30k-4k", _FIRST_RELEASE, at_least("Times sooner", 1.5, aim=2.5)),
]
SUITE = Suite(lambda options: ROWS, add_systems_option)
