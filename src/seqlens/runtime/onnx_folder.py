"""Opening an ONNX export. Its checksums have shown that the files are as they were written."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from seqlens.core.copied_kinds import copied_kinds
from seqlens.core.errors import SeqlensError
from seqlens.core.lengths import ExpectedLengths, output_limit
from seqlens.core.model_files import EXPORT_FILE
from seqlens.core.stored import reading
from seqlens.data.readers import Columns
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.stored import StoredKind, StoredKinds
from seqlens.inference.lexicon import Lexicon
from seqlens.inference.wordlist import Wordlist
from seqlens.metrics.confidence import Calibration, ConfidenceModel
from seqlens.metrics.familiarity import TargetCounts
from seqlens.runtime.folder import EXPORT_AGAIN, ExportContents
from seqlens.runtime.onnx_graphs import OnnxGraphs
from seqlens.runtime.onnx_names import LEXICON_FILE, NGRAMS_FILE, VERSION
from seqlens.runtime.onnx_predictor import OnnxPredictor

_MAX_WORKERS = 4  # each needs the interpreter for a part of its time


@dataclass(frozen=True)
class _Search:
    beam: int
    length_penalty: float
    max_ratio: float
    max_extra: int
    copy_through: bool | list[str] | None

    def limit(self, source_length: int) -> int:
        return output_limit(source_length, self.max_ratio, self.max_extra)


def open_onnx(folder: Path, saved: dict[str, Any], options: dict[str, Any]) -> ExportContents:
    """Open a folder, given its description and the options of `ExportedModel`."""
    threads, workers = _threads(options)
    with reading(folder / EXPORT_FILE, EXPORT_AGAIN):
        if saved["version"] > VERSION:
            raise SeqlensError(f"{folder} was exported by a later seqlens. Upgrade this one.")
        kinds: Any = StoredKinds(
            *(StoredKind(saved["tokens"][side], saved["units"][side]) for side in StoredKinds._fields)
        )
        tokenizers = Tokenizers.from_json(kinds, saved["tokenizers"])
        search = _Search(**saved["search"])
        predictor = OnnxPredictor(OnnxGraphs(folder, threads), tokenizers, search, saved["max_tokens"], workers)
        if LEXICON_FILE in saved["files"]:
            predictor.lexicon = _read_lexicon(folder / LEXICON_FILE, predictor)
        if NGRAMS_FILE in saved["files"]:
            with np.load(folder / NGRAMS_FILE) as arrays:
                predictor.target_counts = TargetCounts(**arrays)
        lengths = ExpectedLengths(**saved["lengths"])
        confidence = ConfidenceModel(Calibration(**saved["calibration"]), "network", lengths, saved["smoothing"])
        columns = Columns(**saved["columns"])
        return ExportContents(
            predictor,
            columns,
            lengths,
            confidence,
            saved["summary"],
            saved["prefix"],
            copied_kinds(search.copy_through),
        )


def _read_lexicon(file: Path, predictor: OnnxPredictor) -> Lexicon:
    saved = json.loads(file.read_bytes())
    answers = {(source, second, features): target for source, second, features, target in saved["answers"]}
    if saved["wordlist"] is None:
        return Lexicon(answers)
    return Lexicon(answers, Wordlist(frozenset(saved["wordlist"]), predictor.target_units, saved["wordlist_weight"]))


def _threads(options: dict[str, Any]) -> tuple[int, int]:
    """Return the threads for one operator and the batches at once. The options have CTranslate2's names."""
    options = dict(options)
    if options.pop("device", "cpu") not in ("cpu", "auto"):
        raise SeqlensError("An ONNX export runs on the CPU. Leave the device out.")
    threads = options.pop("intra_threads", 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = options.pop("inter_threads", min(cores, _MAX_WORKERS))
    if options or not all(isinstance(count, int) and count > 0 for count in (threads, workers)):
        raise SeqlensError("The options of an ONNX export are `intra_threads` and `inter_threads`, each at least 1.")
    return threads, workers
