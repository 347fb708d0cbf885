"""The calibration of a model's confidence, in confidence.json. A model without that file has the usual weights."""

import json
from dataclasses import asdict

from seqlens.core.files import write_json
from seqlens.core.stored import BadKey, parse, reading
from seqlens.metrics.confidence import Calibration
from seqlens.metrics.evidence import SPREADS
from seqlens.workflows.folder.layout import ModelFolder

_MAX_WEIGHT = 1e6


def save_calibration(folder: ModelFolder, calibration: Calibration) -> None:
    write_json(folder.confidence_file, asdict(calibration))


def read_calibration(folder: ModelFolder, usual: Calibration) -> Calibration:
    file = folder.confidence_file
    if not file.exists():
        return usual
    with reading(file, "Copy it again, or remove it to get confidences that are not calibrated."):
        calibration: Calibration = parse(Calibration, json.loads(file.read_bytes()))
        for name, weight in [*calibration.with_rivals.items(), *calibration.alone.items()]:
            if name not in SPREADS:
                raise BadKey(f"there is no evidence {name}, unless a later seqlens has added it.")
            if not abs(weight) < _MAX_WEIGHT:
                raise BadKey.value(name, weight, "It should be within a million of zero.")
    return calibration
