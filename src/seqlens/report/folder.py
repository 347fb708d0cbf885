"""A report's files. The figures differ from model to model, so a list says which ones a later report may remove."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqlens.core.files import write_json, write_text

_FIGURE_LIST = ".figures"


def report_files(folder: Path) -> list[Path]:
    """What a report in `folder` consists of, in an order that is safe to delete in."""
    return [*_listed_figures(folder), folder / _FIGURE_LIST, folder / "report.html", folder / "summary.json"]


def write_report(folder: Path, page: str, summary: Mapping[str, Any], figures: Mapping[str, str]) -> Path:
    for file in _listed_figures(folder):
        if file.stem not in figures:
            file.unlink()
    write_text(folder / _FIGURE_LIST, "".join(f"{name}\n" for name in figures))
    for name, svg in figures.items():
        write_text(folder / "figures" / f"{name}.svg", svg)
    write_json(folder / "summary.json", summary)
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _listed_figures(folder: Path) -> list[Path]:
    try:
        names = (folder / _FIGURE_LIST).read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return []
    return [file for file in sorted((folder / "figures").glob("*.svg")) if file.stem in names]
