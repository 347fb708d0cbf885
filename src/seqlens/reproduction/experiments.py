"""Which models each experiment needs, and their settings where these differ from the presets'."""

import hashlib
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import regex

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.files import json_line, replacing, write_text
from seqlens.core.log import log
from seqlens.data.readers import Data, Dataset, ReadOptions, open_data
from seqlens.data.tasks import Pair
from seqlens.reproduction.results import ARCHITECTURES, ATTENDING, PAPER_STEPS, SEEDS, Run
from seqlens.workflows.model import warn_of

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
_TOKEN = regex.compile(r"\w+|[^\w\s]")
_INVISIBLE = regex.compile(r"\p{Cf}")
_LONGEST = 15
_TEST_BELOW, _VALID_BELOW = 4, 5  # of 100 equal lots of sources
_TEST_PAIRS, _VALID_PAIRS = 4000, 500  # the 200th word must occur often enough to have an input component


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


def tokenised(text: str) -> list[str]:
    return _TOKEN.findall(_INVISIBLE.sub("", text).lower())


class PreparedCorpus:
    """Three files in a folder. Pairs with one source are all in one of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.train, self.valid, self.test = (folder / f"{name}.jsonl" for name in ("train", "valid", "test"))
        self._digest = folder / "digest.txt"  # written last

    def exists(self) -> bool:
        return self._digest.is_file()

    def prepare(self, data: Data, reading: ReadOptions, has_models: bool) -> None:
        """A corpus that models were trained on is never replaced."""
        dataset, digest, held = open_data(data, reading), hashlib.blake2b(digest_size=16), list[tuple[int, Pair]]()
        with replacing(self.train) as file:
            for pair in _short_pairs(dataset):
                digest.update(line := _line(pair).encode())
                lot = int.from_bytes(hashlib.blake2b(pair[0].encode(), digest_size=4).digest()) % 100
                if lot < _VALID_BELOW:
                    held.append((lot, pair))
                else:
                    file.write(line)
            random.Random(0).shuffle(held)
            test = [pair for lot, pair in held if lot < _TEST_BELOW][:_TEST_PAIRS]
            valid = [pair for lot, pair in held if lot >= _TEST_BELOW][:_VALID_PAIRS]
            if not (file.tell() and test and valid):
                raise SeqlensError(
                    f"{dataset.name} has too few pairs of at most {_LONGEST} tokens to hold some out. "
                    "Give a corpus with a thousand or more."
                )
            if has_models and self.exists() and self._digest.read_text(encoding="utf-8") != digest.hexdigest():
                raise SeqlensError(
                    f"{self.folder.parent} holds translation models of another corpus. "
                    "Leave --corpus out to go on with those, or choose another --out."
                )
        warn_of(dataset)
        write_text(self.valid, "".join(map(_line, valid)))
        write_text(self.test, "".join(map(_line, test)))
        write_text(self._digest, digest.hexdigest())
        log.info("Prepared %s in %s.", dataset.name, self.folder)


def _short_pairs(dataset: Dataset) -> Iterator[Pair]:
    for example in dataset:
        source, target = tokenised(example.source), tokenised(example.target or "")
        if 0 < len(source) <= _LONGEST and 0 < len(target) <= _LONGEST:
            yield " ".join(source), " ".join(target)


def _line(pair: Pair) -> str:
    return json_line({"source": pair[0], "target": pair[1]}) + "\n"
