"""The folder of a fine-tuned model. It is a folder of transformers, with our settings under one key of its config.json.

It holds the base model, as that was published, until trained weights do better.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from seqlens.core.checksums import Header, read_metadata, verify
from seqlens.core.errors import SeqlensError
from seqlens.core.files import write_bytes, write_json
from seqlens.core.memory import trim_heap
from seqlens.core.model_files import FORMAT
from seqlens.core.option_names import option
from seqlens.core.registry import Settings
from seqlens.core.stored import reading
from seqlens.core.trainable import Trainable
from seqlens.metrics.confidence import ConfidenceModel, Measure, usual_calibration
from seqlens.training.checkpoint import save_tensors, weights_of
from seqlens.training.state import TrainState
from seqlens.workflows.fine_tuning_config import FineTuningConfig
from seqlens.workflows.folder.confidence import read_calibration
from seqlens.workflows.folder.config_file import config_as_json
from seqlens.workflows.folder.copy import FolderCopier
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.manifest import Manifest
from seqlens.workflows.folder.spec import Provenance
from seqlens.workflows.folder.summary import describe_optimizer
from seqlens.workflows.load_pretrained import open_by_name, text_predictor
from seqlens.workflows.model import Model

if TYPE_CHECKING:
    from seqlens.pretrained.finetuning.base_model import Description
    from seqlens.pretrained.hf.load import Languages

_WEIGHTS_KEY = "weights"  # in the header of model.safetensors: "base" or "trained"
_BASE_KEY = "init"  # among a checkpoint's checksums


class TuningFolder(ModelFolder):
    """The folder that a fine-tuning run writes.

    Args:
        path: The folder.
        trained: What goes with the trained weights. The tokenizer may have more tokens than the base model's.
        base_checksum: That of the base model's weights, which a checkpoint needs and does not hold.
    """

    def __init__(self, path: Path, trained: "Description", base_checksum: str) -> None:
        super().__init__(path)
        self._trained = trained
        self._base_checksum = base_checksum

    def save_config(self, config: Settings, provenance: Provenance) -> None:
        saved = json.loads(self.config_file.read_bytes()) if self.is_fine_tuned() else {}
        write_json(self.config_file, saved | {FORMAT: config_as_json(config, provenance)})

    def save_weights(self, network: Trainable) -> None:
        publish(self, self._trained, weights_of(network), is_base=False)

    def save_checkpoint(self, state: TrainState, tensors: dict[str, Tensor]) -> None:
        super().save_checkpoint(state, tensors)
        trim_heap()  # batches of many shapes leave ever more holes in the heap

    def manifest(self) -> Manifest:
        return Manifest({}, {_BASE_KEY: self._base_checksum})

    def check_manifest(self, header: Header) -> None:
        if Manifest.from_metadata(header.metadata) != self.manifest():
            raise SeqlensError(
                f"The {option('init')} model has other weights than when the run in {self.path} began. "
                f"Start anew with {option('overwrite', True)}."
            )


def publish(folder: ModelFolder, description: "Description", tensors: Mapping[str, Tensor], is_base: bool) -> None:
    """Make these the folder's model. Its other files are written only if they belong to the other kind of weights."""
    if not folder.weights_file.exists() or holds_base(folder) != is_base:
        # Without weights the folder does not open, so a crash cannot pair them with the wrong tokenizer.
        folder.weights_file.unlink(missing_ok=True)
        folder.confidence_file.unlink(missing_ok=True)
        ours = json.loads(folder.config_file.read_bytes())[FORMAT]
        with TemporaryDirectory() as scratch:
            description.save(Path(scratch))
            for file in folder.transformers_files():
                written = Path(scratch, file.name)
                if written.exists():
                    write_bytes(file, written.read_bytes())
            write_json(folder.config_file, json.loads(Path(scratch, "config.json").read_bytes()) | {FORMAT: ours})
    metadata = {"format": "pt", _WEIGHTS_KEY: "base" if is_base else "trained"}
    save_tensors(folder.weights_file, {name: tensor.data for name, tensor in tensors.items()}, metadata)


def holds_base(folder: ModelFolder) -> bool:
    """Return whether the folder's weights are those of the base model."""
    with reading(folder.weights_file):
        return read_metadata(folder.weights_file).get(_WEIGHTS_KEY) == "base"


def open_model(folder: ModelFolder, device: torch.device, languages: "Languages" = (None, None)) -> Model:
    """Load a fine-tuned model, with the prefix that it remembers. Its tokenizer remembers the languages."""
    config, provenance = folder.read_config(FineTuningConfig)
    folder.require_weights()
    with reading(folder.weights_file):
        verify(folder.weights_file)
    is_base = holds_base(folder)
    pretrained = open_by_name(folder.path, device, languages)

    facts = pretrained.info.facts | tuning_facts(config, provenance)
    history = folder.read_history()
    if is_base:
        history = [row | {"best": row["step"] == 0} for row in history]
        facts["Weights"] = "those of the base model, which training has not beaten"
    measure: Measure = "chrf" if config.training.metric in ("bleu", "chrf") else "accuracy"
    calibration = read_calibration(folder, usual_calibration("network", measure))
    info = replace(
        pretrained.info,
        summary=pretrained.info.summary.replace("pretrained", "fine-tuned"),
        facts=facts,
        columns=provenance.columns,
        languages=text_predictor(pretrained).languages,
        base_model=provenance.init,
        history=history,
        minutes=config.training.minutes,
        lengths=replace(pretrained.info.lengths, may_be_empty=provenance.columns.keep_empty),
        copied_kinds=frozenset(),  # nothing is put back into an output, so that transformers gives the same
        confidence=ConfidenceModel(calibration, smoothing=config.training.label_smoothing),
        training_files=provenance.files,
        held_out=partial(folder.read_examples, folder.held_out_file.absolute()),
        save=FolderCopier([folder]),
    )
    return Model(pretrained.predictor, info, config.text.prefix)


def tuning_facts(config: FineTuningConfig, provenance: Provenance) -> dict[str, str]:
    """Describe how a model is fine-tuned, for the start of a run and for the report."""
    layers = f"LoRA of rank {config.model.lora}" if config.model.lora else "all layers in full"
    facts = {
        "Base model": str(provenance.init),
        "Trained": f"{layers}, and the embeddings of the tokens in the data",
        "Optimiser": describe_optimizer(config.training.for_loop()),
        "Training pairs": f"{provenance.pairs:,}",
    }
    if any(config.languages):
        facts["Languages"] = " to ".join(filter(None, config.languages))
    return facts
