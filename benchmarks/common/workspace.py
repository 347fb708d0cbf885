"""The work folder, which holds prepared data, the peers' environments, trained models and results."""

import json
import os
import platform
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from seqlens.core.files import cache_folder


@dataclass(frozen=True)
class Workspace:
    """Where a run reads and writes. A `key` is a relative path such as `mechanisms/parts/lstm`."""

    work: Path
    data: Path  # the public data sets, which are only read

    def folder(self, key: str) -> Path:
        """Return the folder for the models and logs of `key`."""
        return self.work / "models" / key

    def empty_folder(self, key: str) -> Path:
        """Create the folder of `key`, deleting whatever it held, and return it."""
        folder = self.folder(key)
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        return folder

    def save(self, key: str, record: dict[str, Any]) -> None:
        """Store `record` as JSON, with the time and Python's version. An interrupted save leaves no broken file."""
        context = {
            "python": platform.python_version(),
            "measured": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        path = self._result_path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(record | context, indent=2) + "\n")
        partial.replace(path)

    def load(self, key: str) -> dict[str, Any]:
        """Return the record that was saved under `key`, or an empty one."""
        path = self._result_path(key)
        if not path.exists():
            return {}
        return json.loads(path.read_text())

    def forget(self, key: str) -> None:
        self._result_path(key).unlink(missing_ok=True)

    def forget_all(self, key: str) -> None:
        """Forget the records of all keys that start with `key` and a slash."""
        shutil.rmtree(self.work / "results" / key, ignore_errors=True)

    def _result_path(self, key: str) -> Path:
        return self.work / "results" / f"{key}.json"


def default_data_folder() -> Path:
    """Return the folder in SEQLENS_DATA, or else the one that `seqlens data NAME` downloads to."""
    return Path(os.environ.get("SEQLENS_DATA") or cache_folder("data"))
