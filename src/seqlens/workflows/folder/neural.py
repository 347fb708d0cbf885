"""Opening the folders of neural models. Several networks, from one folder or from several, make an ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from seqlens.core.copied_kinds import copied_kinds
from seqlens.core.errors import SeqlensError
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.core.predictor import Predictor
from seqlens.inference.build import build_predictor
from seqlens.metrics.confidence import Calibration, ConfidenceModel, usual_calibration, usual_measure
from seqlens.models.network import Network
from seqlens.workflows.folder.confidence import read_calibration, read_target_counts
from seqlens.workflows.folder.copy import FolderCopier
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.lexicon import read_lexicon
from seqlens.workflows.folder.record import training_record
from seqlens.workflows.folder.spec import ModelSpec
from seqlens.workflows.folder.summary import count_parameters, lexicon_facts, model_facts
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo


def open_model(folder: ModelFolder, device: torch.device, languages: object = None) -> Model:
    """Load the networks of a folder onto a device. They have no choice of languages."""
    return open_ensemble([folder], device)


def open_ensemble(folders: Sequence[ModelFolder], device: torch.device) -> Model:
    """Load the networks of several folders as one model, which is described as the first of them is."""
    members = [member for folder in folders for member in trained_members(folder)]
    first, spec = members[0]
    for folder, other_spec in members[1:]:
        if not other_spec.tokenizers.same_as(spec.tokenizers):
            raise SeqlensError(
                f"{folder.path} and {first.path} have different vocabularies, so they cannot form an ensemble. "
                "Train its members on the same data with the same tokens; the seed and the network may differ."
            )
    networks = [folder.read_network(member_spec).to(device) for folder, member_spec in members]
    model = neural_model(networks, spec, first)
    if len(folders) > 1:
        model.info = replace(model.info, save=None)
    return model


def open_snapshot(folder: ModelFolder, file: Path, device: torch.device) -> Model:
    """Load the network of a folder as it was when one of its snapshots was taken."""
    spec = folder.read_spec()
    if not file.is_file():
        steps = ", ".join(map(str, folder.snapshot_steps())) or "none"
        raise SeqlensError(f"There is no snapshot {file}. The steps that were kept are: {steps}.")
    model = neural_model([folder.read_network(spec, file).to(device)], spec, folder)
    uncalibrated = replace(model.info.confidence, calibration=_usual_calibration(spec))
    save = None
    if spec.config.training.ensemble == 1:
        save = FolderCopier([folder], file)
    info = replace(model.info, path=file, confidence=uncalibrated, history=[], record=None, snapshots={}, save=save)
    return Model(model.predictor, info)


def trained_members(folder: ModelFolder) -> list[tuple[ModelFolder, ModelSpec]]:
    """Return the folder and the specification of each network that a run has saved. The first is the folder's own."""
    spec = folder.read_spec()
    folder.require_weights()
    members = [(folder, spec)]
    size = spec.config.training.ensemble
    for member in map(folder.member, range(2, size + 1)):
        if not member.config_file.exists():
            raise SeqlensError(f"{member.config_file} is missing. Copy the whole model folder again.")
        has_yet_to_train = member.checkpoint_folder.exists() and not member.holds_a_run()
        if not has_yet_to_train:
            members.append((member, member.read_spec()))
    if len(members) < size:
        log.warning(
            f"{folder.path} has only {len(members)} of its {size} networks so far. "
            f"To finish them, train with {option('resume', True)}."
        )
    return members


def neural_model(networks: Sequence[Network], spec: ModelSpec, folder: ModelFolder) -> Model:
    """Make a `Model` of networks that are in memory. The first has the folder's weights."""
    network, *others = networks
    predictor = build_predictor(network, spec.tokenizers, spec.config.search, spec.config.task, others)
    predictor.lexicon = read_lexicon(folder, spec.config)
    predictor.target_counts = read_target_counts(folder)
    info = _model_info(networks, spec, folder)
    return Model(predictor, replace(info, facts=info.facts | lexicon_facts(predictor.lexicon)))


def _model_info(networks: Sequence[Network], spec: ModelSpec, folder: ModelFolder) -> ModelInfo:
    task = spec.config.task
    facts = model_facts(spec, networks[0])
    if len(networks) > 1:
        facts["Ensemble"] = (
            f"{len(networks)} networks. The outputs and their scores are those of all together. "
            "The attention, the states and the ablations are those of the first."
        )
    label = "Training texts" if task.is_text_only else "Training pairs"
    if spec.provenance.pairs:
        facts[label] = f"{spec.provenance.pairs:,}"
    else:
        facts[label] = "generated as they were needed"
    learned_held_out = []
    if spec.config.training.learns_held_out:
        learned_held_out = folder.read_examples(folder.held_out_file)
    history = folder.read_history()
    return ModelInfo(
        path=folder.path,
        summary=spec.config.model.describe(),
        facts=facts,
        task=task,
        columns=spec.provenance.columns,
        history=history,
        parameters=sum(map(count_parameters, networks)),
        minutes=spec.config.training.minutes,
        lengths=_expected_lengths(spec),
        copied_kinds=copied_kinds(spec.config.search.copy_through),
        learned_held_out=frozenset(example.input for example in learned_held_out),
        confidence=_confidence_model(spec, folder),
        training_files=spec.provenance.files,
        record=training_record(spec, folder.path, history),
        held_out=partial(folder.read_examples, folder.held_out_file.absolute()),
        snapshots={
            step: partial(_snapshot, folder, spec, step, networks[0].device) for step in folder.snapshot_steps()
        },
        save=FolderCopier([folder.member(number) for number in range(1, len(networks) + 1)]),
    )


def _snapshot(folder: ModelFolder, spec: ModelSpec, step: int, device: torch.device) -> Predictor:
    return spec.predictor(folder.read_network(spec, folder.snapshot_file(step)).to(device))


def _confidence_model(spec: ModelSpec, folder: ModelFolder) -> ConfidenceModel:
    calibration = read_calibration(folder, _usual_calibration(spec))
    return ConfidenceModel(calibration, "network", _expected_lengths(spec), spec.config.training.label_smoothing)


def _usual_calibration(spec: ModelSpec) -> Calibration:
    measure = usual_measure(spec.config.tokens.target.units)
    if spec.config.training.metric in ("bleu", "chrf"):
        measure = "chrf"
    return usual_calibration("network", measure)


def _expected_lengths(spec: ModelSpec) -> ExpectedLengths:
    search = spec.config.search
    # An older folder did not record its lengths, but it never trained on a source beyond the limit.
    max_source = search.warn_source_tokens or spec.config.training.max_tokens + 1
    return ExpectedLengths(max_source, search.warn_ratio, spec.provenance.columns.keep_empty)
