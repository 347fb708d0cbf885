"""What a new network takes from the data and from files before its first step."""

import numpy as np
import torch
from torch import nn

from seqlens.core.constants import SPECIAL_LABELS
from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.data.corpus import Corpus
from seqlens.data.tokens import Tokenizer
from seqlens.data.word_vectors import read_vectors
from seqlens.models.network import Network
from seqlens.workflows.folder import Description


def start_network(description: Description) -> Network:
    network, tokenizers, training = description.build(), description.tokenizers, description.config.training
    for side, path, inputs, tokenizer in (
        ("source", training.source_vectors, network.source_inputs, tokenizers.source),
        ("target", training.target_vectors, network.target_inputs, tokenizers.target),
    ):
        if path is not None and inputs.table is None:
            raise SeqlensError(
                f"training.{side}_vectors fills a table of embeddings, and model.inputs="
                f"{description.config.model.inputs.kind} has none for the {side}. Use model.inputs=embedded."
            )
        if path is not None and inputs.table is not None:
            _fill(inputs.table, tokenizer, path, side)
    return network


def study_data(network: Network, description: Description, corpus: Corpus) -> None:
    tokenizers = description.tokenizers
    network.source_inputs.study([*tokenizers.source.tokens, *(f"⟨{feature}⟩" for feature in tokenizers.features)])
    network.output.study(corpus.sample())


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
