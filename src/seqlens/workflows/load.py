"""`seqlens.load`."""

import json
import re
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from seqlens.core.device import choose_device
from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.hooks import LayerId, Site
from seqlens.data.readers import Columns
from seqlens.inference.language_models import predictor_for
from seqlens.models.network import Network
from seqlens.pretrained.wrapped import Vocabulary, Wrapped
from seqlens.workflows.folder.layout import ModelFolder, ModelSpec
from seqlens.workflows.folder.summary import count_parameters, model_facts
from seqlens.workflows.model import Model, ModelInfo, check_prefix

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def open_folders(folders: Sequence[ModelFolder], device: torch.device) -> Model:
    if len(folders) == 1 and folders[0].method() == "phrase-based":
        from seqlens.workflows.folder.phrases import open_phrase_model  # needs Numba

        return open_phrase_model(folders[0])
    descriptions = [folder.read_spec() for folder in folders]
    for folder, spec in zip(folders[1:], descriptions[1:], strict=True):
        if not spec.tokenizers.same_as(descriptions[0].tokenizers):
            raise SeqlensError(
                f"{folder.path} and {folders[0].path} have different vocabularies, so they cannot form an ensemble. "
                "Train its members on the same data with the same tokens; the seed and the network may differ."
            )
    networks = [folder.read_network(each).to(device) for folder, each in zip(folders, descriptions, strict=True)]
    return neural_model(networks, descriptions[0], folders[0])


def neural_model(networks: Sequence[Network], spec: ModelSpec, folder: ModelFolder) -> Model:
    config = spec.config
    pairs = f"{spec.pairs:,}" if spec.pairs else "generated as they were needed"
    facts = model_facts(spec, networks[0]) | {"Training texts" if config.own_target else "Training pairs": pairs}
    history, parameters = folder.read_history(), sum(map(count_parameters, networks))
    info = ModelInfo(folder.path, config.model.describe(), facts, spec.columns, history, parameters=parameters)
    return Model(predictor_for(networks, spec.tokenizers, config.search, config.own_target), info)


def is_pretrained(name: str | Path) -> bool:
    """A folder that transformers wrote, or a name that can only be one on its hub: "runs/typo" is not, beside runs/."""
    path = Path(name).expanduser()
    if not path.exists():
        return isinstance(name, str) and bool(_HUB_NAME.fullmatch(name)) and not Path(path.parts[0]).exists()
    try:
        return "model_type" in json.loads((path / "config.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def open_pretrained_model(
    name: str | Path, device: torch.device, source_language: str | None, target_language: str | None
) -> Model:
    path = Path(name).expanduser()
    if find_spec("transformers") is None:
        found = "is a model of transformers, which" if path.exists() else "is not a folder here. A Hugging Face name"
        raise missing_extra(f"{name} {found}", "pretrained")
    from seqlens.pretrained.hf.load import FAMILIES, open_pretrained

    predictor = open_pretrained(str(path), device, source_language, target_language)
    config = predictor.model.config
    family, parameters = FAMILIES[config.model_type], count_parameters(predictor.model)
    decoder_layers = getattr(config, "num_decoder_layers", None) or config.decoder_layers
    facts = {
        "Family": family,
        "Network": f"{config.num_hidden_layers}-layer encoder and {decoder_layers}-layer decoder of {config.d_model}",
        "Parameters": f"{parameters:,}",
        "Tokens": f"{config.vocab_size:,} subwords",
        "Search": "greedy" if predictor.beam == 1 else f"a beam of {predictor.beam}",
    }
    is_audio = predictor.frame_seconds is not None
    columns = Columns("source", "target", files=True) if is_audio else None
    info = ModelInfo(
        path, f"pretrained {family}", facts, columns, is_external=True, is_audio=is_audio, parameters=parameters
    )
    return Model(predictor, info)


def wrap(
    module: nn.Module,
    source: Vocabulary,
    target: Vocabulary | None = None,
    *,
    cross: Iterable[nn.Module] = (),
    encoder: Iterable[nn.Module] = (),
    decoder: Iterable[nn.Module] = (),
) -> Model:
    """Your own encoder-decoder as a model that `explain` takes. `module(source_ids, decoder_input_ids)` gives logits.

    `cross`, `encoder` and `decoder` list its attention modules from the bottom up. Each is an `nn.MultiheadAttention`,
    or calls `scaled_dot_product_attention` once. Without `target`, both sides have one vocabulary.
    """
    if not isinstance(module, nn.Module) or not all(
        isinstance(side, Vocabulary) for side in (source, target or source)
    ):
        raise SeqlensError("wrap takes a torch.nn.Module, and then one or two of seqlens.Vocabulary.")
    sites: dict[Site, Iterable[nn.Module]] = {"cross": cross, "encoder": encoder, "decoder": decoder}
    attention: dict[LayerId, nn.Module] = {}
    for site, parts in sites.items():
        for layer, part in enumerate(parts if isinstance(parts, Iterable) else [parts]):
            if not any(part is own for own in module.modules()):
                raise SeqlensError(
                    f"wrap: {site}[{layer}] is not a part of the module. List its own attention modules."
                )
            attention[site, layer] = part
    if not attention:
        raise SeqlensError("wrap: list the module's attention modules in `cross`, `encoder` and `decoder`.")
    path, parameters = Path(type(module).__name__), count_parameters(module)
    info = ModelInfo(
        path, "a wrapped module", {"Parameters": f"{parameters:,}"}, is_external=True, parameters=parameters
    )
    return Model(Wrapped(module, attention, source, target or source), info)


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
