"""Opening the folders of neural models, one at a time or as an ensemble."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from seqlens.core.errors import SeqlensError
from seqlens.core.lengths import ExpectedLengths
from seqlens.inference.build import build_ensemble, build_predictor
from seqlens.models.network import Network
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.spec import ModelSpec
from seqlens.workflows.folder.summary import count_parameters, model_facts
from seqlens.workflows.model import Model, ModelInfo


def open_model(folder: ModelFolder, device: torch.device) -> Model:
    """Load the network of a folder onto a device."""
    spec = folder.read_spec()
    return neural_model(folder.read_network(spec).to(device), spec, folder)


def open_ensemble(folders: Sequence[ModelFolder], device: torch.device) -> Model:
    """Load the networks of several folders as one model, which is described as the first of them is."""
    specs = [folder.read_spec() for folder in folders]
    for folder, spec in zip(folders[1:], specs[1:], strict=True):
        if not spec.tokenizers.same_as(specs[0].tokenizers):
            raise SeqlensError(
                f"{folder.path} and {folders[0].path} have different vocabularies, so they cannot form an ensemble. "
                "Train its members on the same data with the same tokens; the seed and the network may differ."
            )
    members = []
    for folder, spec in zip(folders, specs, strict=True):
        network = folder.read_network(spec).to(device)
        members.append(build_predictor(network, spec.tokenizers, spec.config.search, specs[0].config.task))
    info = _model_info(members[0].network, specs[0], folders[0])
    parameters = sum(count_parameters(member.network) for member in members)
    return Model(build_ensemble(members), replace(info, parameters=parameters))


def neural_model(network: Network, spec: ModelSpec, folder: ModelFolder) -> Model:
    """Make a `Model` of a network that is in memory and has the folder's weights."""
    predictor = build_predictor(network, spec.tokenizers, spec.config.search, spec.config.task)
    return Model(predictor, _model_info(network, spec, folder))


def _model_info(network: Network, spec: ModelSpec, folder: ModelFolder) -> ModelInfo:
    task = spec.config.task
    facts = model_facts(spec, network)
    label = "Training texts" if task.is_text_only else "Training pairs"
    if spec.provenance.pairs:
        facts[label] = f"{spec.provenance.pairs:,}"
    else:
        facts[label] = "generated as they were needed"
    return ModelInfo(
        path=folder.path,
        summary=spec.config.model.describe(),
        facts=facts,
        task=task,
        columns=spec.provenance.columns,
        history=folder.read_history(),
        parameters=count_parameters(network),
        minutes=spec.config.training.minutes,
        lengths=_expected_lengths(spec),
    )


def _expected_lengths(spec: ModelSpec) -> ExpectedLengths:
    search = spec.config.search
    # An older folder did not record its lengths, but it never trained on a source beyond the limit.
    max_source = search.warn_source_tokens or spec.config.training.max_tokens + 1
    return ExpectedLengths(max_source, search.warn_ratio, spec.provenance.columns.keep_empty)
