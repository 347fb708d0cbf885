"""The first release of seqlens, taken from the repository's history and run with this environment's libraries."""

import tarfile
from pathlib import Path

from benchmarks.common.processes import run
from benchmarks.speed.systems.seqlens import Seqlens

_COMMIT = "2209261"


class FirstRelease(Seqlens):
    """seqlens 0.1. It needs a clone with the whole history."""

    name = "first-release"

    @property
    def source(self) -> Path:
        return self.work / "envs" / self.name / "src"

    def install(self) -> str:
        folder = self.source.parent
        receipt = folder / _COMMIT
        if not receipt.exists():
            folder.mkdir(parents=True, exist_ok=True)
            archive = folder / "source.tar"
            repository = Path(__file__).parents[3]
            run(["git", "archive", f"--output={archive}", _COMMIT, "src"], folder / "install.log", cwd=repository)
            with tarfile.open(archive) as files:
                files.extractall(folder, filter="data")
            receipt.touch()
        return _COMMIT
