"""Starting an encoder from a network that learned from text alone (Dai and Le 2015)."""

from typing import Any

from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.models.decoders.plain import PlainDecoderConfig
from seqlens.models.network import Network
from seqlens.workflows.config import Config, Table, changed_keys, combine, preset_layer, resolve
from seqlens.workflows.train.request import Request

_KEPT = ("tokens.source", "model.width", "model.inputs", "model.positions", "model.encoder")


def inheriting(request: Request, automatic: Table, base: Config) -> Config:
    """The preset's network, around the base's tokens and encoder. A language model's cells become an encoder."""
    if (reads := request.columns()) and (reads.files or reads.second_source):
        raise SeqlensError(
            f"The --init model's encoder reads one text, and this model needs its own for "
            f"{'files' if reads.files else 'two sources'}. Leave --init out."
        )
    model, encoder = base.model.model_dump(), base.model.encoder.model_dump()
    if not base.model.encoder.reads_tokens:
        if (
            not isinstance(base.model.decoder, PlainDecoderConfig)
            or base.model.decoder.encoding == "input"
            or base.model.inputs.kind == "characters"
        ):
            raise SeqlensError("Of language models, only one with embeddings and a plain decoder can start an encoder.")
        encoder = {key: model["decoder"][key] for key in ("cell", "layers", "hidden")}
        encoder |= {"kind": "recurrent", "bidirectional": False, "reverse": False, "shortcuts": False}
    kept: dict[str, Any] = {key: model[key] for key in ("width", "inputs", "positions")} | {"encoder": encoder}
    layer = {"tokens": {"source": base.tokens.source.model_dump()}, "model": kept}
    lower = combine(automatic, preset_layer(request.preset), layer)
    config = resolve(lower, request.layer)
    if changed := [key for key in changed_keys(resolve(lower), config) if key.startswith(_KEPT)]:
        raise SeqlensError(f"--init keeps the model's tokens and encoder, so {changed[0]} cannot be changed.")
    if config.joint_vocabulary or config.training.source_vectors:
        raise SeqlensError("--init keeps the source's vocabulary and embeddings, which this model would replace.")
    return config


def take_encoder(network: Network, base: Network) -> None:
    if base.config.encoder.reads_tokens:
        network.source_inputs.load_state_dict(base.source_inputs.state_dict())
        network.encoder.load_state_dict(base.encoder.state_dict())
    else:
        network.source_inputs.load_state_dict(base.target_inputs.state_dict())
        network.encoder.get_submodule("forwards").load_state_dict(base.decoder.get_submodule("cells").state_dict())
    log.info("The embeddings and the encoder start from the --init model.")
