"""The suite `quality`: what the command line reaches with default options. The test data chooses nothing."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import find, read_lines
from benchmarks.common.processes import SEQLENS, run_on_cpu
from benchmarks.common.rows import Figures, Job, Row, Suite, at_least, at_most

_DEMO_WORD_ERROR = re.compile(r"Word error on [\d,]+ test words: (\S+)%")


@dataclass(frozen=True)
class TrainAndTest:
    """A row's measurement: `seqlens train` for some minutes, and then `seqlens evaluate` on the test data."""

    files: list[str]  # of one split, below the data folder, with {} in place of the split's name
    figure: str  # "Word error", "Accuracy" or "BLEU"
    minutes: float
    splits: tuple[str, str, str] = ("train", "dev", "test")

    def __call__(self, job: Job) -> Figures:
        train, valid, test = (self._find(job.workspace.data, split) for split in self.splits)
        model = job.folder / "model"
        flags = ["--valid", *valid, "--out", model, "--minutes", str(self.minutes)]
        training = run_on_cpu([*SEQLENS, "train", *train, *flags], job.folder / "train.log")

        test_log = job.folder / "test.log"
        run_on_cpu([*SEQLENS, "evaluate", model, *test, "--json"], test_log)
        scores = json.loads(read_lines(test_log)[-1])
        figures = {"Word error": 100 - scores["accuracy"], "Accuracy": scores["accuracy"], "BLEU": scores.get("bleu")}
        return {self.figure: figures[self.figure], "Budget, s": 60 * self.minutes, "Command, s": training.seconds}

    def _find(self, data: Path, split: str) -> list[Path]:
        return [find(data, pattern.format(split)) for pattern in self.files]


def _run_demo(job: Job) -> Figures:
    """Run `seqlens demo`, which trains on CMUdict for two minutes and prints its word error on the test words."""
    log = job.folder / "demo.log"
    cost = run_on_cpu([*SEQLENS, "demo", "--out", job.folder / "model"], log)
    match = _DEMO_WORD_ERROR.search(log.read_text(encoding="utf-8"))
    if match is None:
        raise BenchmarkError(f"The demo printed no word error. See {log}.")
    return {"Word error": float(match[1]), "Command, s": cost.seconds}


_FRENCH = TrainAndTest(["g2p2021/fre.{}.tsv"], "Word error", minutes=3)
_KOREAN = TrainAndTest(["g2p2021/kor.{}.tsv"], "Word error", minutes=3)
_TURKISH = TrainAndTest(
    ["sigmorphon2017/turkish.{}.tsv"],
    "Accuracy",
    minutes=3,
    splits=("train-medium", "dev", "test"),
)
_MULTI30K = TrainAndTest(
    ["multi30k/{}.en", "multi30k/{}.fr"], "BLEU", minutes=10, splits=("train", "val", "test_2016_flickr")
)

ROWS = [
    Row("cmudict", _run_demo, [at_most("Word error", 36, aim=30)]),
    Row("french", _FRENCH, [at_most("Word error", 9.5, aim=7.5)]),
    Row("korean", _KOREAN, [at_most("Word error", 19, aim=16)]),
    Row("turkish", _TURKISH, [at_least("Accuracy", 80, aim=90)]),
    Row("multi30k", _MULTI30K, [at_least("BLEU", 50, aim=57)]),
]
SUITE = Suite(lambda options: ROWS)
