"""Reading metrics.jsonl. A model works without it, so damage to it costs only the rows that are lost."""

import json
from pathlib import Path
from typing import Any

from seqlens.core.log import log

_CURVES = ("train_loss", "valid_loss", "valid_score")


def read_history(file: Path) -> list[dict[str, Any]]:
    """Return the rows of a metrics.jsonl that are whole, and warn of any others."""
    try:
        lines = file.read_bytes().splitlines()
    except FileNotFoundError:
        return []
    except OSError as error:
        log.warning("Cannot read %s: %s. The model works without it.", file, error.strerror)
        return []

    rows = []
    bad_lines = []
    for number, line in enumerate(lines, 1):
        if row := _parse_row(line):
            rows.append(row)
        elif line.strip():
            bad_lines.append(number)
    if bad_lines:
        log.warning("%s is damaged at line %d. That affects only the training curves in reports.", file, bad_lines[0])
    return rows


def _parse_row(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    if not isinstance(row, dict) or not isinstance(row.get("step"), int):
        return None
    if not all(isinstance(row[key], int | float) for key in _CURVES if key in row):
        return None
    return row
