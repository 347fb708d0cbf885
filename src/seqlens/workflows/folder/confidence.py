"""The files behind a model's confidence: its calibration, and the n-grams of its training targets."""

import json
from dataclasses import asdict

from safetensors.numpy import load_file, save

from seqlens.core.checksums import verify, write_with_checksum
from seqlens.core.files import write_json
from seqlens.core.log import log
from seqlens.core.stored import BadKey, parse, reading
from seqlens.metrics.confidence import Calibration
from seqlens.metrics.evidence import SPREADS
from seqlens.metrics.familiarity import TargetCounts
from seqlens.workflows.folder.layout import ModelFolder

_MAX_WEIGHT = 1e6
_REMEDY = "Copy it again, or remove it to get confidences that are not calibrated."


def save_calibration(folder: ModelFolder, calibration: Calibration) -> None:
    write_json(folder.confidence_file, asdict(calibration))


def read_calibration(folder: ModelFolder, usual: Calibration) -> Calibration:
    """Read confidence.json. A model without that file has the usual weights."""
    file = folder.confidence_file
    if not file.exists():
        return usual
    with reading(file, _REMEDY):
        calibration: Calibration = parse(Calibration, json.loads(file.read_bytes()))
        for name, weight in [*calibration.with_rivals.items(), *calibration.alone.items()]:
            if name not in SPREADS:
                raise BadKey(f"there is no evidence {name}, unless a later seqlens has added it.")
            if not abs(weight) < _MAX_WEIGHT:
                raise BadKey.value(name, weight, "It should be within a million of zero.")
    if calibration.alone.get("familiar") and not folder.ngrams_file.exists():
        log.warning("%s is missing, so the confidences are not calibrated.", folder.ngrams_file)
        return usual
    return calibration


def save_target_counts(folder: ModelFolder, counts: TargetCounts) -> None:
    write_with_checksum(folder.ngrams_file, save(asdict(counts)), {})


def read_target_counts(folder: ModelFolder) -> TargetCounts | None:
    """Read the n-grams, if the folder has them."""
    if not folder.ngrams_file.exists():
        return None
    with reading(folder.ngrams_file, _REMEDY):
        verify(folder.ngrams_file)
        return TargetCounts(**load_file(folder.ngrams_file))
