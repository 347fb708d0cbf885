"""`seqlens.load`: opening a model folder, an ensemble of them, or a Hugging Face model."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from seqlens.core.device import choose_device
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.core.option_names import command, option
from seqlens.data.task_spec import TaskSpec
from seqlens.inference.answering import Answering
from seqlens.runtime.folder import is_export
from seqlens.runtime.model import open_export
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.neural import open_ensemble, open_snapshot
from seqlens.workflows.folder.restarts import folder_with_model
from seqlens.workflows.inputs import check_prefix
from seqlens.workflows.load_pretrained import open_by_name, open_from_memory
from seqlens.workflows.methods import method_of
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@entry_point
def load(
    path: str | Path | torch.nn.Module,
    *others: Any,
    device: str = "auto",
    prefix: str | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    tokenizer: Any = None,
) -> Model:
    """Open a model that seqlens trained, or a pretrained model of Hugging Face transformers.

    Args:
        path: A model folder, one of its snapshots or exports, the name of a model on the Hugging Face hub, or a model
            of transformers that is in memory. That one is copied, so it stays as it is, and later changes are not seen.
        *others: More folders of seqlens. Together with the first they make an ensemble, which averages their
            probabilities. After a model in memory comes its tokenizer.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        prefix: Text to put before each source, such as T5's `translate English to French: `. By default a
            fine-tuned model has the one that it was trained with, and any other has none.
        source_language: The language of the sources, for Whisper and multilingual models, in the model's own code.
        target_language: The language of the outputs, likewise.
        tokenizer: The tokenizer of a model in memory, or Whisper's processor.

    Returns:
        The model, ready to predict.
    """
    languages = (source_language, target_language)
    if isinstance(path, torch.nn.Module):
        if len(others) + (tokenizer is not None) > 1:
            raise SeqlensError("A model in memory takes its one tokenizer, and forms no ensemble.")
        model = open_from_memory(path, others[0] if others else tokenizer, choose_device(device), languages)
    elif tokenizer is not None:
        raise SeqlensError(f"{path} has its own tokenizer. `tokenizer` is for a model that is in memory.")
    else:
        model = _open_paths([path, *others], device, languages)
    if prefix is not None:
        check_prefix(prefix, model.info.task)
        model.prefix = prefix
    return model


def as_model(model: Model | str | Path | torch.nn.Module, **load_options: Any) -> Model:
    """Return a model as it is, or load it from its path with `load_options`, which a loaded model must not be given."""
    if not isinstance(model, Model):
        return load(model, **load_options)
    for name, value in load_options.items():
        is_default = not value or (name == "device" and value == "auto")
        if not is_default:
            raise SeqlensError(f"{model.path} is loaded already, so {name} has no effect. Give it to seqlens.load.")
    return model


def is_pretrained(name: str | Path) -> bool:
    """Return whether a name is a folder that transformers can load, or can only be a name on its hub."""
    path = Path(name).expanduser()
    if path.exists():
        try:
            return "model_type" in json.loads((path / "config.json").read_bytes())
        except (OSError, ValueError, TypeError):
            return False
    if not isinstance(name, str) or not _HUB_NAME.fullmatch(name):
        return False
    # Where there is a folder runs/, the name runs/typo is a mistyped path.
    return not Path(path.parts[0]).exists()


def _open_paths(paths: list[str | Path], device: str, languages: tuple[str | None, str | None]) -> Model:
    for name in paths:
        if isinstance(name, Answering):
            raise SeqlensError(f"{name.path} is open already, as {type(name).__name__}. Give the path of its folder.")
        if not isinstance(name, str | os.PathLike):
            raise SeqlensError(
                f"A {type(name).__name__} is no model. Give a folder or a name, and any others as further arguments."
            )
    path, *others = paths
    snapshot_folder = ModelFolder.of_snapshot(path)
    pretrained = [name for name in paths if is_pretrained(name)]
    foreign = [*pretrained, *filter(is_export, paths)]
    if foreign and others:
        raise SeqlensError(
            f"{foreign[0]} is no folder of a network that {command('train')} built. Only those can form an ensemble."
        )
    if not pretrained and any(languages):
        raise SeqlensError(
            f"{path} has no language tokens. Leave {option('source_language')} and {option('target_language')} out."
        )

    if is_export(path):
        return _open_export(Path(path).expanduser(), device)
    torch_device = choose_device(device)
    if snapshot_folder is not None and not others:
        return open_snapshot(snapshot_folder, Path(path).expanduser(), torch_device)
    if pretrained and not ModelFolder(path).is_ours():
        return open_by_name(path, torch_device, languages)
    return _open_runs([ModelFolder(name) for name in paths], torch_device, languages)


def _open_export(folder: Path, device: str) -> Model:
    export = open_export(folder, device=device)
    if export.confidence is None:
        raise SeqlensError(
            f"{folder} is an export for CTranslate2, which only {command('serve')} and `seqlens.ExportedModel` run. "
            "Give the model's own folder."
        )
    task = TaskSpec(target="label" if export.predictor.target_units == "labels" else "sequence")
    info = ModelInfo(
        folder,
        export.summary,
        facts={"Model": f"{export.summary}, exported"},
        task=task.as_trained_on(export.columns),
        columns=export.columns,
        lengths=export.lengths,
        confidence=export.confidence,
        copied_kinds=export.copied_kinds,
    )
    return Model(export.predictor, info, export.prefix)


def _open_runs(runs: list[ModelFolder], device: torch.device, languages: tuple[str | None, str | None]) -> Model:
    """Open the models that some runs have saved so far, as an ensemble if there are several."""
    folders = [folder_with_model(run) for run in runs]
    unfinished = {run: folder for run, folder in zip(runs, folders, strict=True) if folder is not run}
    try:
        methods = [method_of(folder) for folder in folders]
        if len(folders) > 1:
            model = open_ensemble(folders, device)
        else:
            model = methods[0].open(folders[0], device, languages)
    except SeqlensError:
        if any(run.config_file.exists() for run in unfinished):  # it has just finished, and removed its restarts
            return _open_runs(runs, device, languages)
        raise

    for run, restart in unfinished.items():
        log.warning(
            f"{run.path} has not finished its restarts, so this is restart {restart.path.name}, the best so far. "
            f"To finish them, train with {option('resume', True)}."
        )
    return Model(model.predictor, replace(model.info, path=runs[0].path), model.prefix)
