"""Rows that train a model in this process and then score it, as in the suites `mechanisms` and `tasks`."""

from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import seqlens
from benchmarks.common.datasets import Splits, load_dataset
from benchmarks.common.rows import Figures, Job
from seqlens.core.examples import Example
from seqlens.core.runtime import tune_process
from seqlens.workflows.config import flatten, settings_layer

Settings = dict[str, Any]  # by dotted key, as for `seqlens.train`
# Makes figures from a trained model, the examples to score it on, and the whole data set.
Scoring = Callable[[seqlens.Model, list[Example], Splits], Figures]

_FINAL_VALIDATION_EXAMPLES = 50  # few, since one validation at the end has no checkpoint to choose


@dataclass(frozen=True)
class TrainAndScore:
    """A row's measurement: train one model on a data set, and score it.

    Attributes:
        dataset: A name that `load_dataset` knows.
        preset: The preset to train.
        budget: Keys of the configuration's table `training`, among them `minutes` or `steps`.
        scoring: Makes the row's figures from the trained model.
        settings: Changes to the preset.
    """

    dataset: str
    preset: str
    budget: Settings
    scoring: Scoring
    settings: Settings = field(default_factory=dict)

    def __call__(self, job: Job) -> Figures:
        splits = load_splits(job, self.dataset)
        model = train(job, splits, self.preset, self.settings, self.budget, out=job.folder)
        return self.scoring(model, scored_examples(job, splits), splits)


def add_trial_options(parser: ArgumentParser) -> None:
    """Add the options that turn a run into a trial, for choosing settings."""
    parser.add_argument("--steps", type=int, help="train for this many steps, in place of each row's budget")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="what is scored (%(default)s)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every row")


def load_splits(job: Job, dataset: str) -> Splits:
    return load_dataset(dataset, job.workspace.data, job.workspace.work)


def scored_examples(job: Job, splits: Splits) -> list[Example]:
    """Return the examples of the split that `--split` names."""
    return getattr(splits, job.options.split)


def train(
    job: Job, splits: Splits, preset: str, settings: Settings, budget: Settings, out: Path, init: Path | None = None
) -> seqlens.Model:
    """Train a model in `out`. A run of a fixed number of steps keeps its last weights, and is validated only then."""
    tune_process()  # as the command line does, or a budget in minutes would buy fewer steps
    if job.options.steps:
        budget = {"steps": job.options.steps}
    valid = splits.dev
    if "steps" in budget:
        budget = budget | {"validate_every": budget["steps"]}
        valid = valid[:_FINAL_VALIDATION_EXAMPLES]
    settings = settings | dict(flatten(settings_layer(job.options.set)))
    settings |= {f"training.{key}": value for key, value in budget.items()}
    return seqlens.train(
        splits.train, valid=valid, preset=preset, settings=settings, out=out, init=init, overwrite=True, report=False
    )


def accuracy(model: seqlens.Model, examples: list[Example], splits: Splits) -> Figures:
    """Score the percentage of outputs that are exactly right."""
    return {"Accuracy": model.evaluate(examples)["accuracy"]}
