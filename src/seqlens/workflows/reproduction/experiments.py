"""Which models each experiment needs, and their settings where these differ from the presets'."""

from collections.abc import Iterable
from typing import Any

from seqlens.core.errors import SeqlensError, suggest
from seqlens.report.reproduction.content import ARCHITECTURES, ATTENDING, PAPER_STEPS, SEEDS, Run

_ESCAN = [Run("escan", architecture) for architecture in ATTENDING]
EXPERIMENTS: dict[str, list[Run]] = {
    "one-to-one": [Run("one-to-one", architecture, seed=seed) for seed in SEEDS for architecture in ARCHITECTURES],
    "escan": _ESCAN,
    "cells": [
        *(Run("one-to-one", architecture, cell) for cell in ("ugrnn", "lstm") for architecture in ARCHITECTURES),
        *(Run("escan", "ao", cell) for cell in ("ugrnn", "lstm")),
    ],
    "autonomous": [*(Run("one-to-one", architecture) for architecture in ARCHITECTURES), *_ESCAN],
    "learned": [Run(task, each, learned=True) for task in ("one-to-one", "escan") for each in ATTENDING],
    "non-gated": [Run(task, "ao", "tanh") for task in ("one-to-one", "escan")],
    "readouts": [Run(task, "aed") for task in ("one-to-one", "escan")],
    "tree": [Run("one-to-one", "ved")],
    "translation": [Run("translation", architecture) for architecture in ATTENDING],
}
QUICK = [Run("one-to-one", architecture) for architecture in ATTENDING]
TRANSLATION_MINUTES = 20
_TRANSLATION = {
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


def runs_of(experiments: Iterable[str]) -> list[Run]:
    """Each model once."""
    runs: dict[str, Run] = {}
    for name in experiments:
        if name not in EXPERIMENTS:
            raise SeqlensError(f"There is no experiment {name}. {suggest(name, EXPERIMENTS)}")
        runs |= {run.name: run for run in EXPERIMENTS[name] if run.name not in runs}
    return list(runs.values())


def quick_steps(run: Run) -> int:
    """With attention, a few hundred steps give accuracy, but L2 takes thousands to make AED's attention temporal."""
    if run.task == "translation":
        return 1000
    if run.task == "escan":
        return PAPER_STEPS[run.task] if run.cell == "tanh" else 2000
    if run.architecture == "ved":
        return 4000
    if run == Run("one-to-one", run.architecture, seed=run.seed):
        return 4000 if run.architecture == "aed" else 2000
    return 2500 if run.architecture == "aed" else 1000


def settings_of(run: Run) -> dict[str, Any]:
    """Over the preset of its architecture."""
    settings: dict[str, Any] = {"tokens.source": "symbols", "tokens.target": "symbols"}
    settings |= {"model.encoder.cell": run.trained_cell, "model.decoder.cell": run.trained_cell}
    settings["training.validate_every"] = 2000 if run.task == "translation" else 250
    if (run.architecture, run.cell) == ("aed", "ugrnn"):  # as with VED, its loss leaps, and it may not recover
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
    return settings | (_TRANSLATION if run.task == "translation" else {})
