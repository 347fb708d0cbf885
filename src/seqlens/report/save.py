"""A report's files. The figures differ from model to model, so a list says which ones a later report may remove."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqlens.analysis.heads.head import Head
from seqlens.analysis.interventions.ablation import AblationResults
from seqlens.core.files import write_json, write_text
from seqlens.report.content import Content
from seqlens.report.findings import cautions, findings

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


def summary(content: Content) -> dict[str, Any]:
    study, ablations = content.study, content.ablations
    return {
        "findings": [f"{finding.headline} {finding.detail}" for finding in findings(content)],
        "cautions": cautions(content),
        "model": dict(content.facts),
        "scores": None if content.evaluation is None else content.evaluation.as_json(),
        "traced_examples": content.traced,
        "traced_along": None if study is None else "references" if study.follows_references else "outputs",
        **{key: value for section in content.sections for key, value in section.summary.items()},
        "held_out": None
        if ablations is None
        else {"examples": ablations.examples, "loss": ablations.loss, "chrf": ablations.chrf},
        "interventions": [] if ablations is None else [effect.as_json() for effect in ablations.effects],
        "heads": [head_entry(head, ablations) for head in content.heads],
        "common_errors": [
            {"reference": error.reference, "output": error.output, "count": error.count} for error in content.errors
        ],
    }


def head_entry(head: Head, ablations: AblationResults | None) -> dict[str, Any]:
    if ablations is None:
        return head.as_json() | {"importance": None}
    removal = ablations.removals.get(head.id)
    importance = {
        "rank": ablations.rank(head.id),
        "gradient": ablations.gradients[head.id],
        "removal": None if removal is None else removal.as_json(),
    }
    return head.as_json() | {"importance": importance}
