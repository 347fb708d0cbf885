"""Opening the model that is to be served. Only a model that needs torch imports it."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import command, option
from seqlens.core.predictor import TextModel
from seqlens.inference.answering import Answering
from seqlens.runtime.folder import is_export
from seqlens.runtime.model import ExportedModel


def open_model(
    model: Answering | str | Path,
    others: Sequence[str | Path],
    device: str,
    prefix: str | None,
    source_language: str | None,
    target_language: str | None,
) -> Answering:
    """Open a model of any kind that can be served, or refuse it with the reason. The arguments are as for `serve`."""
    for_torch = {
        option("others", flag="with"): bool(others),
        option("device"): device not in ("auto", "cpu"),
        option("source_language"): bool(source_language),
        option("target_language"): bool(target_language),
    }
    if isinstance(model, Answering):
        for_loading = for_torch | {option("device"): device != "auto", option("prefix"): bool(prefix)}
        _refuse_given(for_loading, f"{model.path} is loaded already")
        opened = model
    elif _is_exported(model):
        _refuse_given(for_torch, f"{model} is an exported model")
        opened = _open_exported(Path(model).expanduser(), prefix)
    elif find_spec("torch") is None:
        raise SeqlensError(
            f"{model} is no exported model, and any other needs PyTorch. "
            f"Give the folder that {command('export')} wrote, or install seqlens with its dependencies."
        )
    else:
        from seqlens.workflows.load import load

        if isinstance(others, str | os.PathLike):
            others = [others]
        languages = {"source_language": source_language, "target_language": target_language}
        opened = load(model, *others, device=device, prefix=prefix, **languages)

    if opened.columns.files or opened.predictor.source_units == "files":
        raise SeqlensError(
            f"{opened.path} reads pictures, clips or sound from files, and a request must never name a file on the "
            f"server. Use {command('predict', python='Model.predict')} for this model."
        )
    return opened


def _is_exported(model: str | Path) -> bool:
    return isinstance(model, str | os.PathLike) and is_export(model)


def _open_exported(folder: Path, prefix: str | None) -> Answering:
    model = ExportedModel(folder)
    if prefix and isinstance(model.predictor, TextModel):
        raise SeqlensError(f"This model reads texts that are their own targets. Leave {option('prefix')} out.")
    if prefix is not None:  # an export may remember one
        model.prefix = prefix
    return model


def _refuse_given(options: dict[str, bool], reason: str) -> None:
    for name, is_given in options.items():
        if is_given:
            raise SeqlensError(f"{reason}, so {name} has no effect. Leave it out.")
