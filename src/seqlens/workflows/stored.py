"""Our own model folders, opened as a `Model`."""

from collections.abc import Sequence

import torch

from seqlens.core.errors import SeqlensError
from seqlens.inference.language_models import predictor_for
from seqlens.models.network import Network
from seqlens.workflows.facts import count_parameters, model_facts
from seqlens.workflows.folder import Description, ModelFolder
from seqlens.workflows.model import Model, Origin


def open_folders(folders: Sequence[ModelFolder], device: torch.device) -> Model:
    if len(folders) == 1 and folders[0].method() == "phrase-based":
        from seqlens.workflows.phrase_folder import open_phrase_model  # needs Numba

        return open_phrase_model(folders[0])
    descriptions = [folder.read_description() for folder in folders]
    for folder, description in zip(folders[1:], descriptions[1:], strict=True):
        if not description.tokenizers.same_as(descriptions[0].tokenizers):
            raise SeqlensError(
                f"{folder.path} and {folders[0].path} have different vocabularies, so they cannot form an ensemble. "
                "Train its members on the same data with the same tokens; the seed and the network may differ."
            )
    networks = [folder.read_network(each).to(device) for folder, each in zip(folders, descriptions, strict=True)]
    return neural_model(networks, descriptions[0], folders[0])


def neural_model(networks: Sequence[Network], description: Description, folder: ModelFolder) -> Model:
    config = description.config
    pairs = f"{description.pairs:,}" if description.pairs else "generated as they were needed"
    facts = model_facts(description, networks[0]) | {"Training texts" if config.own_target else "Training pairs": pairs}
    history, parameters = folder.read_history(), sum(map(count_parameters, networks))
    origin = Origin(folder.path, config.model.describe(), facts, description.columns, history, parameters=parameters)
    return Model(predictor_for(networks, description.tokenizers, config.search, config.own_target), origin)
