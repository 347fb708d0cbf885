"""A phrase-based model in a model folder. The tables are loaded from arrays; the text files are for other tools."""

import gzip
import json
import math
from collections.abc import Mapping

import numpy as np
import safetensors.numpy
import torch

from seqlens.core.checksums import verify, write_with_checksum
from seqlens.core.files import replacing, write_json
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.stored import BadKey, parse_key, reading
from seqlens.metrics.confidence import ConfidenceModel, usual_calibration, usual_measure
from seqlens.phrases.config import PhraseConfig
from seqlens.phrases.language.arpa import arpa_text
from seqlens.phrases.predictor import PhrasePredictor
from seqlens.phrases.search.features import initial_weights
from seqlens.phrases.system import System
from seqlens.phrases.table.extraction import Bitext
from seqlens.phrases.table.moses import moses_text
from seqlens.workflows.folder.confidence import read_calibration
from seqlens.workflows.folder.copy import FolderCopier
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.folder.spec import Provenance
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo

_GZIP_LEVEL = 1  # the fastest
_MAX_WEIGHT = 1e6
_LANGUAGE_MODEL_UNITS = {
    "language": "words",
    "targets": "the targets alone",
    "class": "word classes",
    "bilingual": "linked words",
}


def save_system(folder: ModelFolder, system: System, text: Bitext) -> None:
    """Write the tables with untuned weights. model.safetensors comes last, so a folder that has it is whole."""
    write_json(folder.tokenizers_file, system.as_json())
    _save_arpa(folder, system)
    _save_moses_tables(folder, system, text)
    save_weights(folder, initial_weights(system.language_models), finished=False)
    arrays = {name: np.ascontiguousarray(array) for name, array in system.as_arrays().items()}
    write_with_checksum(folder.weights_file, safetensors.numpy.save(arrays), folder.manifest().as_metadata())


def _save_arpa(folder: ModelFolder, system: System) -> None:
    lines = arpa_text(system.language_models["language_model"], system.target_words_by_id)
    with replacing(folder.arpa_file) as file:
        file.writelines(map(str.encode, lines))


def _save_moses_tables(folder: ModelFolder, system: System, text: Bitext) -> None:
    chunks = moses_text(system.table, text, list(system.source_vocabulary), system.target_words_by_id)
    with (
        replacing(folder.phrase_table_file) as phrase_file,
        replacing(folder.reordering_table_file) as reordering_file,
        gzip.GzipFile("", "wb", _GZIP_LEVEL, phrase_file, mtime=0) as phrases,
        gzip.GzipFile("", "wb", _GZIP_LEVEL, reordering_file, mtime=0) as reorderings,
    ):
        for phrase_lines, reordering_lines in chunks:
            phrases.write(phrase_lines.encode())
            reorderings.write(reordering_lines.encode())


def read_system(folder: ModelFolder, config: PhraseConfig) -> System:
    """Read the tables and check them. Compiled loops do not check their indices, so a flipped byte could crash them."""
    folder.require_weights()
    with reading(folder.weights_file):
        header = verify(folder.weights_file)
        arrays = safetensors.numpy.load_file(folder.weights_file)
    folder.check_manifest(header)
    with reading(folder.tokenizers_file):
        saved = json.loads(folder.tokenizers_file.read_bytes())
    with reading(folder.path):
        system = System.restore(config, saved, arrays)
        # seqlens 0.1 kept a checksum among the arrays.
        if not header.has_checksum and system.checksum() != arrays["checksum"][0]:
            raise ValueError("model.safetensors and tokenizers.json are not as they were saved")
    return system


def save_weights(folder: ModelFolder, weights: Mapping[str, float], finished: bool) -> None:
    """Write the weights of the features, and whether their tuning ran to its end."""
    write_json(folder.feature_weights_file, {"weights": dict(weights), "finished": finished})


def read_weights(folder: ModelFolder, system: System) -> tuple[dict[str, float], bool]:
    """Return the weights of the features, and whether their tuning ran to its end."""
    with reading(folder.feature_weights_file):
        saved = json.loads(folder.feature_weights_file.read_bytes())
        weights = {name: parse_key(float, saved, "weights", name) for name in initial_weights(system.language_models)}
        for name, weight in weights.items():
            if not math.isfinite(weight) or abs(weight) > _MAX_WEIGHT:
                raise BadKey.value(f"weights.{name}", weight, "It should be within a million of zero.")
        return weights, bool(saved["finished"])


def open_model(folder: ModelFolder, device: torch.device, languages: object = None) -> Model:
    """Load a phrase-based model. It runs on the CPU, whatever the device, and has no choice of languages."""
    config, provenance = folder.read_config(PhraseConfig)
    return phrase_model(folder, read_system(folder, config), provenance)


def phrase_model(folder: ModelFolder, system: System, provenance: Provenance) -> Model:
    """Make a `Model` of tables that are in memory, with the weights that the folder holds."""
    facts = system_facts(system) | {"Training pairs": f"{provenance.pairs:,}"}
    usual = usual_calibration("phrases", usual_measure(system.tokenizer.target_units))
    info = ModelInfo(
        path=folder.path,
        summary="phrase-based",
        facts=facts,
        columns=provenance.columns,
        history=folder.read_history(),
        minutes=system.config.training.minutes,
        lengths=ExpectedLengths(may_be_empty=provenance.columns.keep_empty),
        confidence=ConfidenceModel(read_calibration(folder, usual), "phrases"),
        training_files=provenance.files,
        save=FolderCopier([folder]),
        copied_kinds=frozenset(),  # it passes unknown words on by itself
    )
    weights, _ = read_weights(folder, system)
    return Model(PhrasePredictor(system, weights), info)


def system_facts(system: System) -> dict[str, str]:
    """Describe a phrase-based model in a few labelled lines, for the start of a run and for the report."""
    config = system.config
    source_tokens = f"{len(system.source_vocabulary):,} {system.tokenizer.source_units}"
    target_tokens = f"{len(system.target_vocabulary):,} {system.tokenizer.target_units}"
    iterations = {"Model 1": config.alignment.model1, "Model 2": config.alignment.model2, "HMM": config.alignment.hmm}
    aligners = [name for name, count in iterations.items() if count]
    language_models = []
    for name, model in system.language_models.items():
        units = _LANGUAGE_MODEL_UNITS[name.removesuffix("_model")]
        language_models.append(f"{model.sizes.sum():,} n-grams up to {len(model.sizes)} over {units}")
    return {
        "Tokens": f"source {source_tokens}, target {target_tokens}",
        "Alignment": ", ".join([*aligners, config.alignment.symmetrize]),
        "Phrase table": f"{len(system.table.counts):,} pairs of up to {config.table.longest} tokens",
        "Language models": ", ".join(language_models),
        "Search": f"stacks of {config.search.beam}, jumps of up to {config.search.distortion} tokens",
    }
