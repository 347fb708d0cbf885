"""Models that seqlens did not train, opened as a `Model`: those of transformers, and anyone's own module."""

import json
import re
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn

from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.probe import Place, Site
from seqlens.data.readers import Columns
from seqlens.pretrained.wrapped import Vocabulary, Wrapped
from seqlens.workflows.facts import count_parameters
from seqlens.workflows.model import Model, Origin

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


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
    hears = predictor.frame_seconds is not None
    columns = Columns("source", "target", files=True) if hears else None
    origin = Origin(path, f"pretrained {family}", facts, columns, is_foreign=True, hears=hears, parameters=parameters)
    return Model(predictor, origin)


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
    attention: dict[Place, nn.Module] = {}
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
    origin = Origin(path, "a wrapped module", {"Parameters": f"{parameters:,}"}, is_foreign=True, parameters=parameters)
    return Model(Wrapped(module, attention, source, target or source), origin)
