"""What a new network takes from the data and from files before its first step."""

from typing import Any

import numpy as np
import torch
from torch import nn

from seqlens.core.constants import SPECIAL_LABELS
from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.data.corpus import Corpus
from seqlens.data.tokens import Tokenizer
from seqlens.data.word_vectors import read_vectors
from seqlens.models.decoders.plain import PlainDecoderConfig
from seqlens.models.network import Network
from seqlens.workflows.config import Config, Table, changed_keys, combine, preset_layer, resolve
from seqlens.workflows.folder.layout import ModelSpec
from seqlens.workflows.train.options import Request

_KEPT = ("tokens.source", "model.width", "model.inputs", "model.positions", "model.encoder")


def start_network(spec: ModelSpec) -> Network:
    network, tokenizers, training = spec.build(), spec.tokenizers, spec.config.training
    for side, path, inputs, tokenizer in (
        ("source", training.source_vectors, network.source_inputs, tokenizers.source),
        ("target", training.target_vectors, network.target_inputs, tokenizers.target),
    ):
        if path is not None and inputs.table is None:
            raise SeqlensError(
                f"training.{side}_vectors fills a table of embeddings, and model.inputs="
                f"{spec.config.model.inputs.kind} has none for the {side}. Use model.inputs=embedded."
            )
        if path is not None and inputs.table is not None:
            _fill(inputs.table, tokenizer, path, side)
    return network


def fit_parts_to_data(network: Network, spec: ModelSpec, corpus: Corpus) -> None:
    tokenizers = spec.tokenizers
    network.source_inputs.fit_to_data([*tokenizers.source.tokens, *(f"⟨{feature}⟩" for feature in tokenizers.features)])
    network.output.fit_to_data(corpus.sample())


def _fill(table: nn.Embedding, tokenizer: Tokenizer, path: str, side: str) -> None:
    """A token that the file lacks as it is written takes the vector of its lower case, or else stays random."""
    words = {index: token.strip(" ") for index, token in enumerate(tokenizer.vocabulary, len(SPECIAL_LABELS))}
    known = read_vectors(path, {*words.values(), *map(str.lower, words.values())}, table.embedding_dim)
    rows = {index: known[form] for index, word in words.items() for form in (word.lower(), word) if form in known}
    if not rows:
        raise SeqlensError(
            f"{path} has a vector for none of the {side}'s tokens, which are {tokenizer.config.describe()}. "
            f"Check its language, or use --set tokens.{side}=words."
        )
    vectors = np.stack(list(rows.values()))
    # One factor for all gives them the length of the other rows and keeps their geometry.
    table.weight.data[list(rows)] = torch.from_numpy(vectors / (np.linalg.norm(vectors, axis=1).mean() or 1)).float()
    log.info(f"Vectors: {len(rows):,} of the {len(words):,} {side} tokens are in {path}")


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
