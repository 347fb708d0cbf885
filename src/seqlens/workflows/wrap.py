"""`seqlens.wrap`: your own PyTorch module as a `Model`."""

from collections.abc import Iterable
from pathlib import Path

from torch import nn

from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import LayerId, Site
from seqlens.metrics.confidence import ConfidenceModel, usual_calibration, usual_measure
from seqlens.pretrained.wrapped import Vocabulary, Wrapped
from seqlens.workflows.folder.summary import count_parameters
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo


def wrap(
    module: nn.Module,
    source: Vocabulary,
    target: Vocabulary | None = None,
    *,
    cross: Iterable[nn.Module] = (),
    encoder: Iterable[nn.Module] = (),
    decoder: Iterable[nn.Module] = (),
) -> Model:
    """Turn your own encoder-decoder into a model that can predict and be explained.

    Each attention module must be an `nn.MultiheadAttention`, or call `scaled_dot_product_attention` once.

    Args:
        module: The network. `module(source_ids, decoder_input_ids)` takes ids as [batch, source] and [batch, target],
            and returns logits as [batch, target, vocabulary].
        source: How the source's text becomes ids.
        target: The same for the target. By default both sides have one vocabulary.
        cross: The decoder's attention modules over the source, from the bottom layer up.
        encoder: The encoder's self-attention modules, from the bottom layer up.
        decoder: The decoder's self-attention modules, from the bottom layer up.

    Returns:
        A model that runs the module itself, not a copy.
    """
    target = target or source
    if not (isinstance(module, nn.Module) and isinstance(source, Vocabulary) and isinstance(target, Vocabulary)):
        raise SeqlensError("wrap takes a torch.nn.Module, and then one or two of seqlens.Vocabulary.")
    attention = _attention_modules(module, {"cross": cross, "encoder": encoder, "decoder": decoder})
    parameters = count_parameters(module)
    predictor = Wrapped(module, attention, source, target)
    info = ModelInfo(
        path=Path(type(module).__name__),
        summary="a wrapped module",
        facts={"Parameters": f"{parameters:,}"},
        is_external=True,
        parameters=parameters,
        confidence=ConfidenceModel(usual_calibration("network", usual_measure(predictor.target_units))),
    )
    return Model(predictor, info)


def _attention_modules(module: nn.Module, sites: dict[Site, Iterable[nn.Module]]) -> dict[LayerId, nn.Module]:
    submodule_ids = {id(submodule) for submodule in module.modules()}
    attention: dict[LayerId, nn.Module] = {}
    for site, layers in sites.items():
        if not isinstance(layers, Iterable):
            layers = [layers]
        for layer, submodule in enumerate(layers):
            if id(submodule) not in submodule_ids:
                raise SeqlensError(
                    f"wrap: {site}[{layer}] is not a part of the module. List its own attention modules."
                )
            attention[site, layer] = submodule
    if not attention:
        raise SeqlensError("wrap: list the module's attention modules in `cross`, `encoder` and `decoder`.")
    return attention
