"""Do measures of the decomposition, taken on validation data alone, foretell the accuracy at twice the length?"""

import math
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common.files import write_lines
from benchmarks.common.rows import Figures, Job
from benchmarks.doubt.length import TASKS, generate
from benchmarks.doubt.ranks import rank_correlation

_LONGEST = 8
_STEPS = 250
_SEEDS = (1, 2)
_WORKERS = 2
_RESAMPLES = 2000
# The preset and the settings of each architecture.
_ARCHITECTURES = {
    "default": ("auto", {"model.attention.weighting": "soft"}),
    "local": ("auto", {"model.attention.weighting": {"kind": "local-m", "radius": 3}}),
    "relative": ("auto", {"model.attention.weighting": "relative"}),
    "one-head": ("lstm", {}),
    "transformer": ("transformer", {"model.encoder.layers": 2, "model.decoder.layers": 2}),
}
_GROUPS = ("position", "tokens", "context")
_DECOMPOSITION = [f"{group} {kind}" for kind in ("share", "lead") for group in _GROUPS]
_BASELINES = ["validation loss", "confidence"]


def forecast(job: Job) -> Figures:
    """Train a model for each task, architecture and seed, and rank each measure against the accuracies."""
    runs = [(job.folder, *run) for run in product(TASKS, _ARCHITECTURES, _SEEDS)]
    with ProcessPoolExecutor(_WORKERS, get_context("spawn")) as pool:
        models = list(pool.map(_measure, *zip(*runs, strict=True)))
    rows = [[*run[1:], *model.values()] for run, model in zip(runs, models, strict=True)]
    header = ["task", "architecture", "seed", *models[0]]
    write_lines(job.folder / "models.tsv", ["\t".join(map(str, row)) for row in [header, *rows]])

    columns = {name: np.array([model[name] for model in models]) for name in models[0]}
    is_soft = np.array([architecture not in ("local", "relative") for _, _, architecture, _ in runs])
    figures: Figures = {"Models": len(models)}
    for name in [*_DECOMPOSITION, *_BASELINES]:
        figures[f"All, {name}"] = rank_correlation(columns[name], columns["accuracy"])
        figures[f"Soft, {name}"] = rank_correlation(columns[name][is_soft], columns["right tokens"][is_soft])
    figures["Lead, low"], figures["Lead, high"] = _lead_interval(columns)
    return figures


def _measure(folder: Path, task: str, architecture: str, seed: int) -> Figures:
    import torch

    import seqlens
    from seqlens.core.log import only_errors

    torch.set_num_threads(1)
    preset, settings = _ARCHITECTURES[architecture]
    train = generate(task, 4000, 3, _LONGEST, "train")
    seen = set(train)
    valid = [pair for pair in generate(task, 1000, 3, _LONGEST, "valid") if pair not in seen][:200]
    # Without more room, the limit on outputs would fail every model alike.
    settings = settings | {"training.validate_every": _STEPS, "search.max_extra": _LONGEST}
    out = folder / f"{task}-{architecture}-{seed}"
    with only_errors():
        model = seqlens.train(
            train, valid=valid, out=out, preset=preset, settings=settings, steps=_STEPS, seed=seed, report=False
        )
        heads = [head for head in seqlens.explain(model, valid, held_out=0).heads if head["site"] == "cross"]
        confidence = fmean(prediction.confidence for prediction in model.search([source for source, _ in valid]))
        scores = model.evaluate(generate(task, 200, 2 * _LONGEST, 2 * _LONGEST, "test"))
    figures = {"accuracy": scores["accuracy"], "right tokens": 100 - scores["edit_error"]}
    figures |= {"validation loss": math.log(model.validation["perplexity"]), "confidence": confidence}
    for kind, key in [("share", "groups"), ("lead", "lead")]:
        for group in _GROUPS:
            figures[f"{group} {kind}"] = fmean(head[key][group] for head in heads if head[key])
    return figures


def _lead_interval(columns: dict[str, np.ndarray]) -> list[float]:
    """Return the 95% interval of how far the decomposition's best measure is ahead of the best baseline.

    The seeds of one task and architecture are resampled together, since they are much alike.
    """
    rng = np.random.default_rng(0)
    clusters = np.arange(len(columns["accuracy"])).reshape(-1, len(_SEEDS))
    leads = []
    for _ in range(_RESAMPLES):
        rows = rng.choice(clusters, len(clusters)).ravel()
        ours, baseline = (
            max(abs(rank_correlation(columns[name][rows], columns["accuracy"][rows])) for name in names)
            for names in (_DECOMPOSITION, _BASELINES)
        )
        leads.append(ours - baseline)
    return np.quantile(leads, [0.025, 0.975]).tolist()
