"""Formatting a command's results, and writing them to a file or to standard output."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from seqlens.core.files import replacing
from seqlens.core.sections import Table

_LINE_ENDS = str.maketrans("\r\n", "  ")
_NOT_SCORES = (
    "examples", "by_length", "by_target_length", "min_length", "max_length", "bleu_signature", "by_file", "file",
    "calibration_error", "auroc", "coverage", "before", "kept_base",
)  # fmt: skip


def one_line(text: str) -> str:
    """Replace line breaks with spaces, so that each output stays on its own line."""
    return text.translate(_LINE_ENDS)


def file_or_standard_output(output: str | None) -> AbstractContextManager[BinaryIO]:
    """Open the output file for writing bytes, or standard output if there is none."""
    if output:
        return replacing(Path(output).expanduser())
    return nullcontext(sys.stdout.buffer)


def score_line(scores: Mapping[str, Any]) -> str:
    """Format scores on one line, such as "accuracy 91.20  chrf 95.03"."""
    return "  ".join(f"{name} {_format_score(scores[name])}" for name in _score_names(scores))


def score_table(scores: Mapping[str, Any]) -> str:
    """Format the result of `Model.evaluate` as a table, with a row for all examples and one for each source length."""
    names = _score_names(scores)
    rows = [["source length", "examples", *names], _table_row("all", scores, names)]
    for group in scores["by_length"]:
        rows.append(_table_row(f"{group['min_length']}-{group['max_length']}", group, names))
    return "\n".join([*_aligned(rows), *score_notes(scores), *_confidence_lines(scores)])


def _confidence_lines(scores: Mapping[str, Any]) -> list[str]:
    """Say how true the confidence is, and what each threshold would leave."""
    if "coverage" not in scores:
        return []
    summary = f"Confidence: calibration error {scores['calibration_error']:.3f}"
    if scores["auroc"] is not None:
        summary += f", AUROC {scores['auroc']:.3f}"
    coverage = scores["coverage"]
    rows = [list(coverage[0]), *([_format_score(value) for value in row.values()] for row in coverage)]
    return ["", summary, *_aligned(rows)]


def _aligned(rows: list[list[str]]) -> list[str]:
    return Table("", rows[0], rows[1:], text_columns=0).lines()


def score_notes(scores: Mapping[str, Any]) -> list[str]:
    """Return the lines that go under some scores: what the two accuracies are, and how BLEU was computed."""
    notes = []
    if "row_accuracy" in scores:
        notes.append(
            "Some inputs repeat. accuracy counts each once and accepts any of its targets, and row_accuracy scores "
            "each row against its own."
        )
    if "bleu_signature" in scores:
        notes.append(f"BLEU signature: {scores['bleu_signature']}")
    return notes


def _score_names(scores: Mapping[str, Any]) -> list[str]:
    return [name for name in scores if name not in _NOT_SCORES]


def _table_row(label: str, scores: Mapping[str, Any], names: list[str]) -> list[str]:
    cells = [label, str(scores["examples"])]
    for name in names:
        if name in scores:
            cells.append(_format_score(scores[name]))
        else:
            cells.append("")
    return cells


def _format_score(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return f"{value:.2f}"
