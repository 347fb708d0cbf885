"""The models that each experiment needs, and their settings where these differ from the presets'."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from seqlens.core.errors import SeqlensError, suggest
from seqlens.reproduction.results import ARCHITECTURES, ATTENTION_ARCHITECTURES, PAPER_STEPS, SEEDS, Run, TaskName

_SYNTHETIC_TASKS: tuple[TaskName, ...] = ("one-to-one", "escan")
_ESCAN = [Run("escan", architecture) for architecture in ATTENTION_ARCHITECTURES]
EXPERIMENTS: dict[str, list[Run]] = {
    "one-to-one": [Run("one-to-one", architecture, seed=seed) for seed, architecture in product(SEEDS, ARCHITECTURES)],
    "escan": _ESCAN,
    "cells": [
        *(Run("one-to-one", architecture, "ugrnn") for architecture in ARCHITECTURES),
        *(Run("one-to-one", architecture, "lstm") for architecture in ARCHITECTURES),
        Run("escan", "ao", "ugrnn"),
        Run("escan", "ao", "lstm"),
    ],
    "autonomous": [*(Run("one-to-one", architecture) for architecture in ARCHITECTURES), *_ESCAN],
    "learned": [
        Run(task, architecture, learned=True)
        for task, architecture in product(_SYNTHETIC_TASKS, ATTENTION_ARCHITECTURES)
    ],
    "non-gated": [Run(task, "ao", "tanh") for task in _SYNTHETIC_TASKS],
    "readouts": [Run(task, "aed") for task in _SYNTHETIC_TASKS],
    "tree": [Run("one-to-one", "ved")],
    "translation": [Run("translation", architecture) for architecture in ATTENTION_ARCHITECTURES],
}
QUICK_RUNS = [Run("one-to-one", architecture) for architecture in ATTENTION_ARCHITECTURES]

TRANSLATION_MINUTES = 20
_TRANSLATION_SETTINGS = {
    "tokens": {side: {"kind": "symbols", "max_vocabulary": 30_000} for side in ("source", "target")},
    "model.inputs": "embedded",
    "model.width": 128,
    "model.encoder.hidden": 128,
    "model.decoder.hidden": 128,
    "model.output.bias": True,
    "training.batch_size": 64,
    "training.learning_rate": 0.01,
    "training.decay_rate": 0.99995,
    "training.clip": 30,
    "training.metric": "bleu",
    # The paper gives neither for this task. Of ε from 1e-8 to 1e-2, this gave the least validation loss in short runs.
    "training.epsilon": 1e-3,
    "training.l2": 0,
}


def check_experiments(names: Iterable[str]) -> None:
    """Raise an error for the first name that is not an experiment's."""
    for name in names:
        if name not in EXPERIMENTS:
            raise SeqlensError(f"There is no experiment {name}. {suggest(name, EXPERIMENTS)}")


def runs_of(experiments: Iterable[str]) -> list[Run]:
    """Return the models that these experiments need. A model that several of them share is listed once."""
    runs: dict[str, Run] = {}
    for experiment in experiments:
        for run in EXPERIMENTS[experiment]:
            runs.setdefault(run.name, run)
    return list(runs.values())


def quick_steps(run: Run) -> int:
    """Return the number of steps in a model's shortened schedule.

    With attention, a few hundred steps give accuracy, but L2 takes thousands to make AED's attention temporal.
    """
    if run.task == "translation":
        return 1000
    if run.task == "escan":
        if run.cell == "tanh":
            return PAPER_STEPS["escan"]
        return 2000
    if run.architecture == "ved":
        return 4000
    if run.is_basic:
        return {"aed": 4000, "ao": 2000}[run.architecture]
    return {"aed": 2500, "ao": 1000}[run.architecture]


def settings_of(run: Run) -> dict[str, Any]:
    """Return the settings that a model needs on top of the preset of its architecture."""
    settings: dict[str, Any] = {
        "tokens.source": "symbols",
        "tokens.target": "symbols",
        "model.encoder.cell": run.trained_cell,
        "model.decoder.cell": run.trained_cell,
        "training.validate_every": 250,
    }
    if run.architecture == "aed" and run.cell != "gru":  # as with VED, its loss leaps, and it may not recover
        settings["training.keep"] = "best"
    if run.learned:
        settings["model.attention"] = {"score": "scaled", "projections": True, "output_map": False}
    if run.task == "escan":
        settings["training.l2"] = 1e-4
        if run.architecture == "ao":
            settings |= {"model.width": 100, "model.positions.timescale": 100}
        if run.cell == "tanh":
            # Clipped at the paper's 10, its softmax may saturate for good. A strong L2 gets it past a poor optimum.
            settings |= {"training.clip": 1, "training.l2": 6e-4, "training.l2_decay": 0.9997}
    if run.task == "translation":
        settings["training.validate_every"] = 2000
        settings |= _TRANSLATION_SETTINGS
    return settings
