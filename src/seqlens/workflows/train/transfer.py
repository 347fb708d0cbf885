"""Starting a new model's encoder from a network that learned from text alone (Dai and Le 2015)."""

from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.models.config import ModelConfig
from seqlens.models.decoders.plain import PlainDecoderConfig
from seqlens.models.network import Network
from seqlens.nn.vocabulary_growth import Growth
from seqlens.workflows.config import Config, Table, changed_keys, combine, preset_layer, resolve
from seqlens.workflows.train.options import TrainOptions

_KEPT_KEYS = ("tokens.source", "model.width", "model.inputs", "model.positions", "model.encoder")


def config_around_encoder(options: TrainOptions, defaults: Table, base: Config) -> Config:
    """Return the configuration of the preset's network, with the source tokens and the encoder of `base`."""
    init = option("init")
    if options.task.reads_files or options.task.reads_two_sources:
        source = "files" if options.task.reads_files else "two sources"
        raise SeqlensError(
            f"The {init} model's encoder reads one text, and this model needs its own for {source}. Leave {init} out."
        )
    base_model = base.model.model_dump()
    model = {key: base_model[key] for key in ("width", "inputs", "positions")}
    model["encoder"] = _encoder_table(base.model)
    kept = {"tokens": {"source": base.tokens.source.model_dump()}, "model": model}
    below_overrides = combine(defaults, preset_layer(options.preset), kept)
    config = resolve(below_overrides, options.overrides)

    for key in changed_keys(resolve(below_overrides), config):
        if key.startswith(_KEPT_KEYS):
            raise SeqlensError(f"{init} keeps the model's tokens and encoder, so {key} cannot be changed.")
    if config.joint_vocabulary or config.training.source_vectors:
        raise SeqlensError(f"{init} keeps the source's vocabulary and embeddings, which this model would replace.")
    return config


def _encoder_table(base: ModelConfig) -> Table:
    """Return the settings of an autoencoder's encoder, or of an encoder made of a language model's cells."""
    if base.encoder.reads_tokens:
        return base.encoder.model_dump()
    is_plain = isinstance(base.decoder, PlainDecoderConfig) and base.decoder.encoding != "input"
    if not is_plain or base.inputs.kind == "characters":
        raise SeqlensError("Of language models, only one with embeddings and a plain decoder can start an encoder.")
    decoder = base.decoder.model_dump()
    cells = {key: decoder[key] for key in ("cell", "layers", "hidden")}
    return cells | {"kind": "recurrent", "bidirectional": False, "reverse": False, "shortcuts": False}


def copy_encoder(network: Network, base: Network, growth: Growth) -> None:
    """Copy the weights of the embeddings and the encoder from `base`. A language model gives its decoder's."""
    if base.config.encoder.reads_tokens:
        network.source_inputs.inherit(base.source_inputs, growth)
        network.encoder.load_state_dict(base.encoder.state_dict())
    else:
        network.source_inputs.inherit(base.target_inputs, growth)
        cells = base.decoder.get_submodule("cells")
        network.encoder.get_submodule("forwards").load_state_dict(cells.state_dict())
    log.info(f"The embeddings and the encoder start from the {option('init')} model.")
