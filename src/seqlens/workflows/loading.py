"""`seqlens.load`."""

from pathlib import Path
from typing import Any

from seqlens.core.device import choose_device
from seqlens.core.errors import SeqlensError
from seqlens.workflows.folder import ModelFolder
from seqlens.workflows.foreign import is_pretrained, open_pretrained_model
from seqlens.workflows.model import Model, check_prefix
from seqlens.workflows.stored import open_folders


def load(
    path: str | Path,
    *others: str | Path,
    device: str = "auto",
    prefix: str = "",
    source_language: str | None = None,
    target_language: str | None = None,
) -> Model:
    """Open a model folder, or a Hugging Face model by its name or folder.

    Several folders of seqlens make an ensemble, which averages their probabilities. The languages are for Whisper and
    for models of many languages, in their own codes.
    """
    if pretrained := [each for each in (path, *others) if is_pretrained(each)]:
        if others:
            raise SeqlensError(f"{pretrained[0]} is no folder of `seqlens train`. Only those can form an ensemble.")
        model = open_pretrained_model(path, choose_device(device), source_language, target_language)
    elif source_language or target_language:
        raise SeqlensError(f"{path} has no language tokens. Leave --source-language and --target-language out.")
    else:
        model = open_folders([ModelFolder(each) for each in (path, *others)], choose_device(device))
    check_prefix(prefix, model.columns)
    model.prefix = prefix
    return model


def as_model(model: Model | str | Path, **loading: Any) -> Model:
    """`loading` has arguments of `load`, which come too late for a model that is loaded."""
    if not isinstance(model, Model):
        return load(model, **loading)
    if late := [name for name, value in loading.items() if value and (name, value) != ("device", "auto")]:
        raise SeqlensError(f"{model.path} is loaded already, so {late[0]} has no effect. Give it to seqlens.load.")
    return model
