"""How true a model's confidence is on test data."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from sacrebleu.metrics import CHRF

from benchmarks.common.files import find_multi30k, read_lines, write_lines
from benchmarks.common.processes import SEQLENS, run_on_cpu
from benchmarks.common.rows import Figures, Job
from benchmarks.doubt.ranks import rank_correlation
from benchmarks.quality.small import Task
from seqlens.data.cmudict import cmudict_splits

_WANTED_ACCURACY = 95


@dataclass(frozen=True)
class WordTasks:
    """A row's measurement on each of some tasks: how to read it, its language, and the minutes to train for."""

    tasks: Sequence[tuple[Callable[[Job, str], Task], str, float]]

    def __call__(self, job: Job) -> Figures:
        by_task = {name: _measure(read(job, name), minutes, job.folder / name) for read, name, minutes in self.tasks}
        if len(by_task) == 1:
            return next(iter(by_task.values()))
        figures = {"Calibration error": fmean(each["Calibration error"] for each in by_task.values())}
        return figures | {f"{key}, {name}": value for name, each in by_task.items() for key, value in each.items()}


def demo(job: Job, _: str) -> Task:
    """Return the demo's split of CMUdict, in which each word has one pronunciation."""
    splits = cmudict_splits()
    scored = "test" if job.options.split == "test" else "valid"
    return Task(*([list(pair) for pair in splits[name]] for name in ("train", "valid", scored)))


def _measure(task: Task, minutes: float, folder: Path) -> Figures:
    """Train, and test with the lowest threshold that gives the wanted accuracy on the validation data."""
    folder.mkdir()
    for name, rows in [("train", task.train), ("valid", task.valid), ("test", task.scored)]:
        write_lines(folder / f"{name}.tsv", map("\t".join, rows))
    flags = ["--valid", "valid.tsv", "--out", "model", "--minutes", str(minutes)]
    run_on_cpu([*SEQLENS, "train", "train.tsv", *flags], folder / "train.log")
    validation = json.loads((folder / "model" / "report" / "summary.json").read_text(encoding="utf-8"))["scores"]
    run_on_cpu([*SEQLENS, "evaluate", "model", "test.tsv", "--json", "--out", "rows.jsonl"], folder / "test.log")
    scores = json.loads(read_lines(folder / "test.log")[-1])
    figures = {"Calibration error": scores["calibration_error"], "AUROC": scores["auroc"]}

    thresholds = [row["min_confidence"] for row in validation["coverage"] if row["accuracy"] >= _WANTED_ACCURACY]
    is_right: dict[tuple, bool] = {}
    for row in map(json.loads, read_lines(folder / "rows.jsonl")):
        if thresholds and row["confidence"] >= thresholds[0]:
            key = (row["source"], row.get("features"))
            is_right[key] = is_right.get(key, False) or row["edits"] == 0
    figures["Answered, %"] = 100 * len(is_right) / scores["examples"]
    if is_right:
        figures |= {"Threshold": thresholds[0], "Their accuracy": 100 * fmean(is_right.values())}
    return figures


def sentences(job: Job) -> Figures:
    """Train on Multi30k for ten minutes, and rank the test outputs by their confidence and by their probability."""
    scored = "test" if job.options.split == "test" else "valid"
    train, valid, (sources, references) = (
        find_multi30k(job.workspace.data, split) for split in ("train", "valid", scored)
    )
    flags = ["--valid", *valid, "--out", "model", "--minutes", "10"]
    run_on_cpu([*SEQLENS, "train", *train, *flags], job.folder / "train.log")
    run_on_cpu([*SEQLENS, "predict", "model", sources, "--json", "--out", "outputs.jsonl"], job.folder / "predict.log")
    outputs = list(map(json.loads, read_lines(job.folder / "outputs.jsonl")))
    chrf = CHRF()
    pairs = zip(outputs, read_lines(references), strict=True)
    scores = [chrf.sentence_score(output["text"], [reference]).score for output, reference in pairs]
    by_confidence = rank_correlation([output["confidence"] for output in outputs], scores)
    by_probability = rank_correlation([output["log_prob"] / (len(output["tokens"]) + 1) for output in outputs], scores)
    return {
        "Ahead": by_confidence - by_probability,
        "By confidence": by_confidence,
        "By log-probability": by_probability,
    }
