"""The work folder: prepared data, trained models, and one JSON file of results for each row and system."""

import json
import os
import platform
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.corpora import Corpus, prepare
from benchmarks.hardware import describe_hardware
from seqlens.core.files import cache_folder

# `value` is the figure that the table compares; the other keys are the evidence for it.
Result = dict[str, Any]


@dataclass(frozen=True)
class Workspace:
    work: Path
    data: Path | None

    def corpus(self, name: str) -> Corpus:
        return prepare(name, self.work, self.data)

    def folder(self, system: str, model: str) -> Path:
        return self.work / "models" / system / model

    def empty_folder(self, system: str, model: str) -> Path:
        folder = self.folder(system, model)
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        return folder

    def save(self, row: str, system: str, result: Result) -> None:
        context = {
            "hardware": describe_hardware(),
            "python": platform.python_version(),
            "measured": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        path = self.work / "results" / row / f"{system}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(result | context, indent=2) + "\n")
        partial.replace(path)

    def load(self, row: str) -> dict[str, Result]:
        """The saved results of a row, by system."""
        paths = sorted((self.work / "results" / row).glob("*.json"))
        return {path.stem: json.loads(path.read_text()) for path in paths}

    def forget(self, row: str) -> None:
        for path in (self.work / "results" / row).glob("*.json"):
            path.unlink()


def usual_data_folder() -> Path:
    """Without SEQLENS_DATA, where `seqlens data NAME` downloads to."""
    return Path(os.environ.get("SEQLENS_DATA") or cache_folder("data"))
