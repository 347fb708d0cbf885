"""Gathering what a model's folder says of its training."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from seqlens.core.training_record import Fit, TrainingRecord
from seqlens.training.config import BUDGET_KEYS
from seqlens.workflows.folder.spec import ModelSpec

_NEEDED = {"seconds", "epoch", "train_loss", "valid_loss"}


def training_record(spec: ModelSpec, folder: Path, history: Sequence[Mapping[str, Any]]) -> TrainingRecord | None:
    """Return the record of a network, or None if its history is lost."""
    if not history or not all(isinstance(history[-1].get(key), int | float) for key in _NEEDED):
        return None
    last = history[-1]
    training = spec.config.training
    model = spec.config.model
    task = spec.config.task
    attention = None
    if model.decoder.has_attention:
        attention = model.attention.weighting.kind
    elif model.output.walks_source:
        attention = model.output.kind
    budgets = [f"--{key} {getattr(training, key):.10g}" for key in BUDGET_KEYS if getattr(training, key)]
    return TrainingRecord(
        folder=folder.resolve().name,
        files=[PurePath(file).name for file in spec.provenance.files],
        preset=spec.provenance.preset,
        budget="".join(budgets),
        pairs=spec.provenance.pairs,
        seconds=training.minutes * 60 if training.minutes else last["seconds"] * training.ensemble,
        epochs=last["epoch"] * (1 + training.copy_variants),
        ended_early=bool(training.minutes and training.max_epochs and last["epoch"] >= training.max_epochs),
        smoothing=training.label_smoothing,
        # An older folder has only the losses of its history, where dropout has raised that of training.
        fit=spec.provenance.fit or Fit(last["train_loss"], last["valid_loss"]),
        max_extra=spec.config.search.max_extra or 0,
        attention=attention,
        copies=model.output.copies,
        reads_text=task.reads_plain_pairs and task.target == "sequence",
    )
