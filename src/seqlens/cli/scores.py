"""Scores as lines of text."""

from collections.abc import Mapping
from typing import Any

_NOT_SCORES = ("examples", "by_length", "min_length", "max_length")


def score_line(scores: Mapping[str, Any]) -> str:
    return "  ".join(f"{name} {_number(value)}" for name, value in scores.items() if name not in _NOT_SCORES)


def score_table(scores: Mapping[str, Any]) -> str:
    names = [name for name in scores if name not in _NOT_SCORES]
    groups = {"all": scores} | {f"{row['min_length']}-{row['max_length']}": row for row in scores["by_length"]}
    rows = [["source length", "examples", *names]]
    for label, group in groups.items():
        rows.append([label, str(group["examples"]), *(_number(group[name]) if name in group else "" for name in names)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.2f}"
