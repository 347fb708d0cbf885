"""Training on short sequences and testing on longer ones, by default and with the cure that the report names."""

import json
import random
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import find, read_lines, write_lines
from benchmarks.common.processes import SEQLENS, run
from benchmarks.common.rows import Figures, Job

Pairs = list[tuple[str, str]]

# The symbols of each task, and what it makes of a sequence of them.
TASKS: dict[str, tuple[str, Callable[[list[str]], list[str]]]] = {
    "copy": (ascii_lowercase[:10], list),
    "reverse": (ascii_lowercase[:10], lambda symbols: symbols[::-1]),
    "one-to-one": ("ABC", lambda symbols: [str("ABC".index(symbol) + 1) for symbol in symbols]),
    "sort": (ascii_lowercase[:10], sorted),
}
_SCAN_CUTOFF = 26
_SCAN_TESTED = 1000


def generate(task: str, count: int, shortest: int, longest: int, seed: str) -> Pairs:
    """Draw pairs whose lengths are spread evenly."""
    symbols, answer = TASKS[task]
    rng = random.Random(seed)
    sources = [rng.choices(symbols, k=rng.randint(shortest, longest)) for _ in range(count)]
    return [(" ".join(source), " ".join(answer(source))) for source in sources]


def generated(task: str) -> Callable[[Job], tuple[Pairs, Pairs]]:
    return lambda job: (generate(task, 5000, 1, 10, "train"), generate(task, 1000, 11, 20, job.options.split))


def scan(job: Job) -> tuple[Pairs, Pairs]:
    """Cut all of SCAN at 26 output tokens, as Csordás et al. 2021 do. Trials and tests get different long pairs."""
    lines = [
        line for part in ("train", "test") for line in read_lines(find(job.workspace.data, f"scan/length.{part}.txt"))
    ]
    pairs = [tuple(line.removeprefix("IN: ").strip().split(" OUT: ")) for line in lines]
    long = [pair for pair in pairs if len(pair[1].split()) > _SCAN_CUTOFF]
    random.Random(0).shuffle(long)
    tested = long[-_SCAN_TESTED:] if job.options.split == "test" else long[: _SCAN_TESTED // 4]
    return [pair for pair in pairs if len(pair[1].split()) <= _SCAN_CUTOFF], tested


@dataclass(frozen=True)
class FollowAdvice:
    """A row's measurement: train, explain the model on longer pairs, and run the command that its report gives.

    Attributes:
        read: Returns the short pairs and the long ones.
        steps: The budget of each run.
        flags: Flags for the second run in place of the report's, for a task on which that asks for longer pairs.
    """

    read: Callable[[Job], tuple[Pairs, Pairs]]
    steps: int
    flags: tuple[str, ...] = ()

    def __call__(self, job: Job) -> Figures:
        def seqlens(*arguments: str) -> Path:
            log = job.folder / f"{arguments[0]}.log"
            run([*SEQLENS, *arguments], log, cwd=job.folder)
            return log

        def accuracy(model: str) -> float:
            return json.loads(read_lines(seqlens("evaluate", model, "long.tsv", "--json"))[-1])["accuracy"]

        for name, pairs in zip(("short.tsv", "long.tsv"), self.read(job), strict=True):
            write_lines(job.folder / name, map("\t".join, pairs))
        seqlens("train", "short.tsv", "--out", "model", "--steps", str(self.steps), "--no-report")
        seqlens("explain", "model", "long.tsv", "--out", "report", "--limit", "200", "--held-out", "0")
        summary = json.loads((job.folder / "report" / "summary.json").read_text(encoding="utf-8"))
        commands = [advice["command"] for advice in summary.get("advice", []) if advice["need"] == "another mechanism"]
        if self.flags:
            seqlens("train", "short.tsv", "--out", "model-2", "--steps", str(self.steps), "--no-report", *self.flags)
        elif commands:
            seqlens(*shlex.split(commands[0])[1:], "--no-report")
        else:
            raise BenchmarkError(f"The report in {job.folder} names no other mechanism.")
        return {"Accuracy": accuracy("model-2"), "By default": accuracy("model")}
