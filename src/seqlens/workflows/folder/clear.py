"""Which files belong to a run, and removing those of an earlier run. Other files in the folder are never touched."""

from collections.abc import Collection
from pathlib import Path

from seqlens.report.save import report_files
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.methods import METHODS


def run_files(folder: ModelFolder) -> list[Path]:
    """List all that a run of any method writes beside config.json, in an order that is safe to delete in."""
    files: list[Path] = []
    for method in METHODS.values():
        files += method.files(folder)
    files += report_files(folder.report_folder)
    return list(dict.fromkeys(files))


def clear_folder(folder: ModelFolder, inputs: Collection[Path]) -> None:
    """Remove what an earlier run wrote, except for the resolved paths that this run reads."""
    for file in run_files(folder):
        if file.resolve() not in inputs:
            file.unlink(missing_ok=True)
