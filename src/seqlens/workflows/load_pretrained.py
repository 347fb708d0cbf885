"""A model of Hugging Face transformers as a `Model`, with what its report says of it."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch

from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.data.readers import Columns
from seqlens.data.task_spec import TaskSpec
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.summary import count_parameters
from seqlens.workflows.hub_name import folder_or_hub_name
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo

if TYPE_CHECKING:
    from seqlens.pretrained.hf.base import Pretrained
    from seqlens.pretrained.hf.load import Languages
    from seqlens.pretrained.hf.text import TextToText


def open_by_name(name: str | Path, device: torch.device, languages: "Languages") -> Model:
    """Open a folder that transformers wrote, or a model on its hub."""
    path = folder_or_hub_name(name)
    if find_spec("transformers") is None:
        if path.exists():
            raise missing_extra(f"{name} is a model of transformers, which", "pretrained")
        raise missing_extra(f"{name} is not a folder here. A Hugging Face name", "pretrained")
    from seqlens.pretrained.hf.load import open_pretrained

    return _as_model(open_pretrained(str(path), device, languages), path)


def open_from_memory(model: torch.nn.Module, tokenizer: Any, device: torch.device, languages: "Languages") -> Model:
    """Open a copy of a model of transformers that the caller has loaded or built."""
    if find_spec("transformers") is None:
        raise missing_extra(f"{type(model).__name__} needs `seqlens.wrap`. A model of transformers", "pretrained")
    from seqlens.pretrained.hf.load import adopt_pretrained

    predictor = adopt_pretrained(model, tokenizer, device, languages)
    return _as_model(predictor, folder_or_hub_name(predictor.model.name_or_path or type(model).__name__))


def text_predictor(model: Model) -> "TextToText":
    """Return the predictor of a fine-tuned model, or of one that can be fine-tuned."""
    return cast("TextToText", model.predictor)


def share_beam(tuned: Model, base: Model) -> None:
    """Make a base model search as the model that was fine-tuned from it does. Most published ones are greedy."""
    text_predictor(base).set_beam(text_predictor(tuned).beam)


def _as_model(predictor: "Pretrained", path: Path) -> Model:
    from seqlens.data.tokens.hf_tokens import reads_bytes
    from seqlens.pretrained.hf.families import FAMILIES, family_name

    config = predictor.model.config
    family = FAMILIES[config.model_type]
    name = family_name(config.model_type, predictor.tokenizer)
    units = "bytes and special tokens" if reads_bytes(predictor.tokenizer) else "subwords"
    parameters = count_parameters(predictor.model)
    layers = [site for site, _ in predictor.blocks]
    stacks = " and ".join(f"{layers.count(site)}-layer {site}" for site in predictor.stacks)
    facts = {
        "Family": name,
        "Network": f"{stacks} of {config.hidden_size}",
        "Parameters": f"{parameters:,}",
        "Tokens": f"{config.vocab_size:,} {units}",
    }
    task = TaskSpec()
    columns = None
    if family.has_one_stack:
        task = TaskSpec("none", "self")
        columns = task.columns
    else:
        facts["Search"] = "greedy" if predictor.beam == 1 else f"a beam of {predictor.beam}"
    if family.kind == "speech":
        task = TaskSpec("files", media="audio")
        columns = Columns("source", "target", files=True)

    summary = f"pretrained {name}"
    save = partial(_save, predictor)
    return Model(
        predictor, ModelInfo(path, summary, facts, task, columns, is_external=True, parameters=parameters, save=save)
    )


def _save(predictor: "Pretrained", folder: Path, overwrite: bool) -> None:
    if ModelFolder(folder).is_ours():
        raise SeqlensError(f"{folder} holds a model that seqlens trained. Give another folder.")
    predictor.save(folder)
