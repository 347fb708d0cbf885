"""Growing the vocabularies of an `init` model for the tokens and features of the new data."""

import torch

from seqlens.core.constants import UNKNOWN
from seqlens.core.log import log
from seqlens.data.tokens import Tokenizers
from seqlens.nn.vocabulary_growth import Growth
from seqlens.workflows.config import Config
from seqlens.workflows.train.data import TrainData

_SHOWN = 8  # of the added tokens of each kind


def with_new_tokens(tokenizers: Tokenizers, config: Config, data: TrainData) -> Tokenizers:
    """Return the tokenizers with what they lack of the training data, and log what that is."""
    if not config.model.inputs.can_grow:
        return tokenizers
    grown = tokenizers.extended(data.splits.sample, data.all_learned(config.training))
    source_labels = grown.source.token_labels[len(tokenizers.source) :]
    target_labels = grown.target.token_labels[len(tokenizers.target) :]
    added = {"source tokens": source_labels, "target tokens": target_labels}
    if grown.joint:
        added = {"tokens": target_labels}
    added["features"] = list(grown.features)[len(tokenizers.features) :]

    for kind, labels in added.items():
        if len(labels) > _SHOWN:
            log.info(f"New {kind}: {' '.join(labels[:_SHOWN])} and {len(labels) - _SHOWN:,} more")
        elif labels:
            log.info(f"New {kind}: {' '.join(labels)}")
    return grown


def source_growth(base: Tokenizers, grown: Tokenizers) -> Growth:
    """Say where the ids of the source have gone, and which added tokens `base` reads as a twin."""
    new_ids = [*range(len(base.source)), *(grown.features[feature] for feature in base.features)]
    twins = {}
    for index in range(len(base.source), len(grown.source)):
        read_as = base.source.ids(base.read(grown.source.decode([index])).tokens)
        if len(read_as) == 1 and read_as[0] != UNKNOWN:
            twins[index] = read_as[0]
    return Growth(torch.tensor(new_ids), grown.source_size, twins)


def target_growth(base: Tokenizers, grown: Tokenizers) -> Growth:
    """Say where the ids of the target have gone."""
    if grown.joint:
        return source_growth(base, grown)._replace(twins={})
    return Growth(torch.arange(base.target_size), grown.target_size, twins={})
