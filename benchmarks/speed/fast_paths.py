"""The suite `paths`: a few steps of every preset in both number types, with each fast path that it reaches on and off.

A row fails if a fast path is slower than its plain version. The data is made up here, so nothing need be downloaded.
"""

import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import seqlens
from benchmarks.common.rows import Figures, Job, Row, Suite, at_least
from seqlens.core import fast_paths
from seqlens.core.device import has_fast_bfloat16
from seqlens.core.examples import Example
from seqlens.core.log import only_errors
from seqlens.core.predictor import SearchOptions
from seqlens.core.runtime import tune_process
from seqlens.core.torch_state import flushed_denormals
from seqlens.data.cmudict import cmudict_splits
from seqlens.presets import list_presets
from seqlens.presets.architectures import FULL_SIZES
from seqlens.training.updater import Updater
from seqlens.workflows.config import preset_layer

_EXAMPLES = 1000
_MEDIA_FILES = 64
_DECODED = 40
_STEP = 13  # at which SOAP does only what it does at every step
_TOLERANCE = 0.85  # two timings of the same code differ by this much on a shared machine
_FEW_ROUNDS = 1
_MANY_ROUNDS = 9  # for a path that seems slower after few
_CLEARLY_NO_SLOWER = 0.95
_CHANGED_BY_KERNELS = {"repeated-weights"}  # which is therefore timed both with them and without
_WORST = "Least speed-up"


def _measure(job: Job, preset: str, precision: str) -> Figures:
    """Give each fast path's speed-up: with all the others on, and again for those that stand in for the kernels."""
    tune_process()  # as the command line does
    examples = _examples(preset, job.folder)
    model, step = _first_step(examples, preset, precision, job.folder / "model")
    works = {"training": step}
    if precision == "float32":  # as decoding always is
        works["decoding"] = partial(model.predictor.search, examples[:_DECODED], SearchOptions(beam=1))

    speed_ups = {}
    with flushed_denormals():
        for name, work in works.items():
            with_kernels = _speed_ups(work, skipped=set())
            with fast_paths.plain(*fast_paths.KERNELS):
                without = _speed_ups(work, skipped=set(with_kernels) - _CHANGED_BY_KERNELS)
            speed_ups |= {f"{name}, {path}": ratio for path, ratio in with_kernels.items()}
            speed_ups |= {f"{name} with no compiler, {path}": ratio for path, ratio in without.items()}
    return {_WORST: min(speed_ups.values()), **speed_ups}


def _speed_ups(work: Callable[[], object], skipped: set[str]) -> dict[fast_paths.FastPath, float]:
    fast_paths.taken.clear()
    work()
    speed_ups = {}
    for path in sorted(fast_paths.taken - skipped):
        with fast_paths.plain(path):
            work()  # so that neither side is timed while it generates code
        speed_ups[path] = speed_up(work, path, _FEW_ROUNDS)
        if speed_ups[path] < _CLEARLY_NO_SLOWER:
            speed_ups[path] = speed_up(work, path, _MANY_ROUNDS)
    return speed_ups


def speed_up(work: Callable[[], object], path: fast_paths.FastPath, rounds: int) -> float:
    """Return how many times as long the work takes without a fast path: the median of rounds of one timing each way."""
    ratios = []
    for _ in range(rounds):
        fast_seconds = _seconds(work)
        with fast_paths.plain(path):
            ratios.append(_seconds(work) / fast_seconds)
    return median(ratios)


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _first_step(
    examples: list[Example], preset: str, precision: str, out: Path
) -> tuple[seqlens.Model, Callable[[], object]]:
    """Train for one step. Return the model, and a function that takes a step on the same batch again."""
    settings: dict[str, Any] = {"training.precision": precision, "training.restarts": 1}
    if preset == "auto":  # as for CMUdict in two minutes; a budget of one step would get a tiny network
        settings |= {"model.width": 64, "model.encoder.hidden": 128, "model.decoder.hidden": 128}
    elif preset in FULL_SIZES:
        settings["model.width"] = FULL_SIZES[preset].width
    update = Updater.update
    with patch.object(Updater, "update", autospec=True, side_effect=update) as calls, only_errors():
        options = {"preset": preset, "settings": settings, "steps": 1, "report": False, "device": "cpu"}
        model = seqlens.train(examples, valid=examples[:4], out=out, **options)
    updater, batches, _, _, vocabularies, _ = calls.call_args.args
    return model, partial(update, updater, batches, _STEP, 1e-6, vocabularies)


def _examples(preset: str, folder: Path) -> list[Example]:
    """Make data of the kind that a preset reads, from CMUdict's words. Only its sizes matter."""
    chance = random.Random(0)
    pairs = chance.sample(cmudict_splits()["train"], _EXAMPLES)
    words = [word for word, _ in pairs]

    def sentence() -> str:
        return " ".join(chance.choices(words, k=chance.randint(6, 16)))

    def story() -> str:
        return " ".join(f"{sentence()}." for _ in range(8))

    def label() -> str:
        return chance.choice(["red", "green", "blue"])

    if preset in ("image-captioner", "video-captioner"):
        files = _write_media(folder, are_clips=preset == "video-captioner")
        return [Example(str(file), sentence()) for file in files]
    makers: dict[str, Callable[[], Example]] = {
        "classifier": lambda: Example(sentence(), label()),
        "entailment": lambda: Example(sentence(), label(), second_source=sentence()),
        "memory-network": lambda: Example(story(), label(), second_source=f"{sentence()}?"),
    }
    if preset in makers:
        return [makers[preset]() for _ in range(_EXAMPLES)]
    if preset in ("language-model", "autoencoder", "denoising-autoencoder", "vae"):
        return [Example(text, text) for text in (sentence() for _ in range(_EXAMPLES))]
    return [Example(word, phones) for word, phones in pairs]


def _write_media(folder: Path, are_clips: bool) -> list[Path]:
    noise = np.random.default_rng(0)
    files = []
    for index in range(_MEDIA_FILES):
        if are_clips:
            files.append(folder / f"{index}.npy")
            np.save(files[-1], noise.normal(size=(16, 512)).astype(np.float32))
        else:
            files.append(folder / f"{index}.png")
            Image.fromarray(noise.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(files[-1])
    return files


def _rows() -> list[Row]:
    """Return a row for each neural preset and number type. Where bfloat16 is only emulated, nothing is fast in it."""
    precisions = ["float32"]
    if has_fast_bfloat16(torch.device("cpu")):
        precisions.append("bfloat16")
    presets = [name for name in list_presets() if preset_layer(name).get("method", "neural") == "neural"]
    return [
        Row(
            f"{preset}/{precision}",
            partial(_measure, preset=preset, precision=precision),
            [at_least(_WORST, _TOLERANCE)],
        )
        for preset in presets
        for precision in precisions
    ]


SUITE = Suite(lambda options: _rows())
