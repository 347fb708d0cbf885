"""The models that the suite ships. Each is trained with default options on first use, and kept for the other rows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import seqlens
from benchmarks.common.files import find_multi30k, read_lines, write_lines
from benchmarks.common.processes import SEQLENS, run_on_cpu
from benchmarks.common.rows import Job
from benchmarks.quality.small import Task, cmudict, inflection


def _multi30k(job: Job, _: str) -> Task:
    def pairs(split: str) -> list[list[str]]:
        return list(map(list, zip(*map(read_lines, find_multi30k(job.workspace.data, split)), strict=True)))

    return Task(pairs("train"), pairs("valid"), pairs("test" if job.options.split == "test" else "valid"))


@dataclass(frozen=True)
class Shipped:
    """A data set, the minutes that its model gets, and the score that the model is judged by."""

    name: str
    read: Callable[[Job, str], Task]
    minutes: float
    metric: str = "accuracy"

    def task(self, job: Job) -> Task:
        return self.read(job, self.name)

    def folder(self, job: Job) -> Path:
        """Return the model's folder. To train anew, delete it."""
        home = job.workspace.folder(f"shipped/{self.name}")
        if not (home / "trained").exists():
            home.mkdir(parents=True, exist_ok=True)
            task = self.task(job)
            write_lines(home / "train.tsv", map("\t".join, task.train))
            write_lines(home / "valid.tsv", map("\t".join, task.valid))
            flags = ["--valid", "valid.tsv", "--out", "model", "--minutes", str(self.minutes), "--overwrite"]
            run_on_cpu([*SEQLENS, "train", "train.tsv", *flags], home / "train.log")
            (home / "trained").touch()
        return home / "model"

    def export(self, job: Job, quantization: str) -> Path:
        return seqlens.export(self.folder(job), format="onnx", out=job.folder / quantization, quantization=quantization)


CMUDICT = Shipped("cmudict", cmudict, 2)
TURKISH = Shipped("turkish", inflection("medium"), 1)
MULTI30K = Shipped("multi30k", _multi30k, 10, "bleu")
