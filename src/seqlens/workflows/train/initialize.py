"""Building a new network, with what it takes from the data and from files of word vectors before its first step."""

import numpy as np
import torch

from seqlens.core.constants import SPECIAL_LABELS
from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.core.option_names import setting
from seqlens.data.corpus import Corpus
from seqlens.data.tokens import Tokenizer
from seqlens.data.word_vectors import read_vectors
from seqlens.models.network import Network
from seqlens.nn.embedding import TokenInputs
from seqlens.training.config import TrainingConfig
from seqlens.training.optimizers import optimizer_state_bytes
from seqlens.training.optimizers.adam import sparse_weights
from seqlens.workflows.folder.spec import ModelSpec, too_large, total_memory

# Memory peaks while a checkpoint is saved. Its tensors are then there as themselves, as bytes, and as one joined file.
_CHECKPOINT_COPIES = 3


def new_network(spec: ModelSpec) -> Network:
    """Build a network with any word vectors that the configuration names. One too large to train is refused."""
    training = spec.config.training
    network = spec.build(copies=2 * _CHECKPOINT_COPIES)  # every optimiser's state is at least as large as the weights
    if _CHECKPOINT_COPIES * _checkpoint_bytes(network, training) > total_memory():
        raise too_large(spec.config)
    if training.source_vectors is not None:
        _load_vectors(spec, "source", training.source_vectors, network.source_inputs, spec.tokenizers.source)
    if training.target_vectors is not None:
        _load_vectors(spec, "target", training.target_vectors, network.target_inputs, spec.tokenizers.target)
    return network


def fit_parts_to_data(network: Network, spec: ModelSpec, corpus: Corpus) -> None:
    """Let the inputs and the output layer learn what they need of the data, such as an alphabet or token counts."""
    features = [f"⟨{feature}⟩" for feature in spec.tokenizers.features]
    network.source_inputs.fit_to_data([*spec.tokenizers.source.tokens, *features])
    network.output.fit_to_data(corpus.sample())


def _checkpoint_bytes(network: Network, training: TrainingConfig) -> int:
    weights = sum(weight.nbytes for weight in network.parameters())
    average = 0
    if training.average:
        average = weights - sum(table.nbytes for table in sparse_weights(network).values())
    return weights + average + optimizer_state_bytes(network, training)


def _load_vectors(spec: ModelSpec, side: str, path: str, inputs: TokenInputs, tokenizer: Tokenizer) -> None:
    """Fill one side's embeddings from a file. A token that it lacks takes the vector of its lower case, if any."""
    table = inputs.table
    if table is None:
        raise SeqlensError(
            f"training.{side}_vectors fills a table of embeddings, and model.inputs="
            f"{spec.config.model.inputs.kind} has none for the {side}. Use model.inputs=embedded."
        )
    words = [token.strip(" ") for token in tokenizer.vocabulary]
    in_file = read_vectors(path, {*words, *map(str.lower, words)}, table.embedding_dim)
    vector_of = {}
    for index, word in enumerate(words, len(SPECIAL_LABELS)):
        if word in in_file:
            vector_of[index] = in_file[word]
        elif word.lower() in in_file:
            vector_of[index] = in_file[word.lower()]
    if not vector_of:
        raise SeqlensError(
            f"{path} has a vector for none of the {side}'s tokens, which are {tokenizer.config.describe()}. "
            f"Check its language, or use {setting(f'tokens.{side}', 'words')}."
        )
    vectors = np.stack(list(vector_of.values()))
    # One factor for all gives them the length of the other rows, and keeps their geometry.
    mean_length = np.linalg.norm(vectors, axis=1).mean() or 1
    table.weight.data[list(vector_of)] = torch.from_numpy(vectors / mean_length).float()
    log.info(f"Vectors: {len(vector_of):,} of the {len(words):,} {side} tokens are in {path}")
