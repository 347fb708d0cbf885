"""What `seqlens train` reaches with default options. Validation data chooses, and the test data only scores."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.datasets import find
from benchmarks.processes import run
from benchmarks.table import print_table
from benchmarks.workspace import Result, Workspace


@dataclass(frozen=True)
class Task:
    name: str
    pattern: str  # below the data folder; {} stands for the split, and a space separates two files
    splits: tuple[str, str, str]
    minutes: float
    metric: str
    floor: float
    aim: float
    flags: tuple[str, ...] = ()

    def holds(self, score: float, bound: float) -> bool:
        return score <= bound if self.metric == "word_error" else score >= bound


_G2P = ("train", "dev", "test")
TASKS = [
    Task("french", "g2p2021/fre.{}.tsv", _G2P, 3, "word_error", 9.5, 7.5),
    Task("korean", "g2p2021/kor.{}.tsv", _G2P, 3, "word_error", 19, 16),
    Task(
        "turkish",
        "sigmorphon2017/turkish.{}.tsv",
        ("train-medium", "dev", "test"),
        3,
        "accuracy",
        80,
        90,
        ("--features", "3"),
    ),
    Task("multi30k", "multi30k/{0}.en multi30k/{0}.fr", ("train", "val", "test_2016_flickr"), 10, "bleu", 50, 57),
]


def measure_quality(tasks: Sequence[Task], workspace: Workspace) -> bool:
    """Prints a row for each task. Returns whether all hold their floors."""
    rows, held = [], True
    for task in tasks:
        result = _train_and_test(task, workspace)
        workspace.save(f"quality-{task.name}", "seqlens", result)
        held &= task.holds(result["value"], task.floor)
        figures = [f"{result['value']:.1f}", f"{task.floor:g}", f"{task.aim:g}", f"{task.minutes * 60:g}"]
        rows.append([task.name, task.metric, *figures, f"{result['seconds']:.0f}"])
    print_table(["Task", "Metric", "Test", "Floor", "Aim", "Budget, s", "Command, s"], rows)
    return held


def _train_and_test(task: Task, workspace: Workspace) -> Result:
    train, valid, test = (
        [find(workspace.data, name) for name in task.pattern.format(split).split()] for split in task.splits
    )
    folder, seqlens = workspace.empty_folder("seqlens", task.name), [sys.executable, "-m", "seqlens"]
    options = ["--valid", *valid, "--out", folder / "model", "--minutes", str(task.minutes), *task.flags]
    start = time.perf_counter()
    run([*seqlens, "train", *train, *options], folder / "train.log")
    seconds = time.perf_counter() - start
    run([*seqlens, "evaluate", folder / "model", *test, "--json"], folder / "test.log")
    scores = json.loads((folder / "test.log").read_text(encoding="utf-8").splitlines()[-1])
    value = 100 - scores["accuracy"] if task.metric == "word_error" else scores[task.metric]
    return {"value": value, "seconds": seconds, "scores": scores}
