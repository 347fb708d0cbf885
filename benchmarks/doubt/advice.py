"""Whether the report names what a run was short of: time or data."""

import json
import random
from dataclasses import dataclass

from benchmarks.common.files import find, read_lines, write_lines
from benchmarks.common.processes import SEQLENS, run_on_cpu
from benchmarks.common.rows import Figures, Job

_VALID_PAIRS = 300


@dataclass(frozen=True)
class Task:
    """A data set, and the two ways of cutting a run on it short.

    Attributes:
        files: One table, or two files that are parallel by line.
        few_pairs: How many pairs the run that is short of data gets. It has `enough_steps`.
        enough_steps: About what those pairs can use.
        few_steps: The steps of the run that is short of time. It has all the pairs.
        flags: How to read the table.
    """

    files: tuple[str, ...]
    few_pairs: int
    enough_steps: int
    few_steps: int
    flags: tuple[str, ...] = ()


_TASKS = {
    "test": {
        "Korean": Task(("g2p2021/kor.train.tsv",), 300, 600, 200),
        "Finnish": Task(("sigmorphon2017/finnish.train-high.tsv",), 200, 600, 200),
        "Hindi": Task(("dakshina-hi/train.tsv",), 1000, 600, 300, ("--source", "1", "--target", "2")),
        "Multi30k": Task(("multi30k/train.en", "multi30k/train.de"), 1000, 400, 200),
    },
    "dev": {
        "Hungarian": Task(("g2p2021/hun.train.tsv",), 300, 600, 200),
        "German": Task(("sigmorphon2017/german.train-high.tsv",), 200, 600, 200),
        "Multi30k": Task(("multi30k/train.fr", "multi30k/train.en"), 1000, 400, 200),
    },
}


def cut_short(job: Job) -> Figures:
    """Cut a run on each task short in each way, and count how often the advice names that way and not the other."""
    figures = {}
    for name, task in _TASKS[job.options.split].items():
        sides = [read_lines(find(job.workspace.data, file)) for file in task.files]
        rows = [
            "\t".join(cell.replace("\t", " ") if len(sides) > 1 else cell for cell in row)
            for row in zip(*sides, strict=True)
        ]
        random.Random(0).shuffle(rows)
        valid, train = rows[:_VALID_PAIRS], rows[_VALID_PAIRS:]
        runs = {"time": (train, task.few_steps), "data": (train[: task.few_pairs], task.enough_steps)}
        for lack, (pairs, steps) in runs.items():
            needs = _needs(job, f"{name}-{lack}", pairs, valid, ["--steps", str(steps), *task.flags])
            figures[f"{name}, short of {lack}"] = float(needs & {"more time", "more data"} == {f"more {lack}"})
    return {"Right": sum(figures.values())} | figures


def _needs(job: Job, name: str, train: list[str], valid: list[str], flags: list[str]) -> set[str]:
    files = [job.folder / f"{name}.{split}.tsv" for split in ("train", "valid")]
    write_lines(files[0], train)
    write_lines(files[1], valid)
    model = job.folder / name
    run_on_cpu([*SEQLENS, "train", files[0], "--valid", files[1], "--out", model, *flags], job.folder / f"{name}.log")
    summary = json.loads((model / "report" / "summary.json").read_text(encoding="utf-8"))
    return {advice["need"] for advice in summary.get("advice", [])}
