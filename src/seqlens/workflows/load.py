"""`seqlens.load`: opening a model folder, an ensemble of them, or a Hugging Face model."""

import json
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from seqlens.core.device import choose_device
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.log import log
from seqlens.core.option_names import command, option
from seqlens.data.readers import Columns
from seqlens.data.task_spec import TaskSpec
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.neural import open_ensemble
from seqlens.workflows.folder.restarts import folder_with_model
from seqlens.workflows.folder.summary import count_parameters
from seqlens.workflows.inputs import check_prefix
from seqlens.workflows.methods import method_of
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@entry_point
def load(
    path: str | Path,
    *others: str | Path,
    device: str = "auto",
    prefix: str = "",
    source_language: str | None = None,
    target_language: str | None = None,
) -> Model:
    """Open a model that seqlens trained, or a pretrained model of Hugging Face transformers.

    Args:
        path: A model folder, or the name of a model on the Hugging Face hub.
        *others: More folders of seqlens. Together with the first they make an ensemble, which averages their
            probabilities.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        prefix: Text to put before each source, such as T5's `translate English to French: `.
        source_language: The language of the sources, for Whisper and multilingual models, in the model's own code.
        target_language: The language of the outputs, likewise.

    Returns:
        The model, ready to predict.
    """
    paths = [path, *others]
    pretrained = [name for name in paths if is_pretrained(name)]
    if pretrained and others:
        raise SeqlensError(f"{pretrained[0]} is no folder of {command('train')}. Only those can form an ensemble.")
    if not pretrained and (source_language or target_language):
        raise SeqlensError(
            f"{path} has no language tokens. Leave {option('source_language')} and {option('target_language')} out."
        )

    torch_device = choose_device(device)
    if pretrained:
        model = _open_pretrained(path, torch_device, source_language, target_language)
    else:
        model = _open_runs([ModelFolder(name) for name in paths], torch_device)
    check_prefix(prefix, model.info.task)
    model.prefix = prefix
    return model


def as_model(model: Model | str | Path, **load_options: Any) -> Model:
    """Return a model as it is, or load it from its path with `load_options`, which a loaded model must not be given."""
    if not isinstance(model, Model):
        return load(model, **load_options)
    for name, value in load_options.items():
        is_default = not value or (name == "device" and value == "auto")
        if not is_default:
            raise SeqlensError(f"{model.path} is loaded already, so {name} has no effect. Give it to seqlens.load.")
    return model


def is_pretrained(name: str | Path) -> bool:
    """Return whether a name is a folder that transformers wrote, or can only be a name on its hub."""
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


def _open_runs(runs: list[ModelFolder], device: torch.device) -> Model:
    """Open the models that some runs have saved so far, as an ensemble if there are several."""
    folders = [folder_with_model(run) for run in runs]
    unfinished = {run: folder for run, folder in zip(runs, folders, strict=True) if folder is not run}
    try:
        methods = [method_of(folder) for folder in folders]
        if len(folders) > 1:
            model = open_ensemble(folders, device)
        else:
            model = methods[0].open(folders[0], device)
    except SeqlensError:
        if any(run.config_file.exists() for run in unfinished):  # it has just finished, and removed its restarts
            return _open_runs(runs, device)
        raise

    for run, restart in unfinished.items():
        log.warning(
            f"{run.path} has not finished its restarts, so this is restart {restart.path.name}, the best so far. "
            f"To finish them, train with {option('resume', True)}."
        )
    return Model(model.predictor, replace(model.info, path=runs[0].path))


def _open_pretrained(
    name: str | Path, device: torch.device, source_language: str | None, target_language: str | None
) -> Model:
    path = Path(name).expanduser()
    if find_spec("transformers") is None:
        if path.exists():
            raise missing_extra(f"{name} is a model of transformers, which", "pretrained")
        raise missing_extra(f"{name} is not a folder here. A Hugging Face name", "pretrained")
    from seqlens.pretrained.hf.load import FAMILIES, open_pretrained

    predictor = open_pretrained(str(path), device, source_language, target_language)
    config = predictor.model.config
    family = FAMILIES[config.model_type]
    parameters = count_parameters(predictor.model)
    decoder_layers = getattr(config, "num_decoder_layers", None) or config.decoder_layers
    facts = {
        "Family": family,
        "Network": f"{config.num_hidden_layers}-layer encoder and {decoder_layers}-layer decoder of {config.d_model}",
        "Parameters": f"{parameters:,}",
        "Tokens": f"{config.vocab_size:,} subwords",
        "Search": "greedy" if predictor.beam == 1 else f"a beam of {predictor.beam}",
    }
    task = TaskSpec()
    columns = None
    if predictor.frame_seconds is not None:
        task = TaskSpec("files", media="audio")
        columns = Columns("source", "target", files=True)
    info = ModelInfo(path, f"pretrained {family}", facts, task, columns, is_external=True, parameters=parameters)
    return Model(predictor, info)
