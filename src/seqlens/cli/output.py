"""Where a command's results go."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from seqlens.core.errors import SeqlensError
from seqlens.core.files import replacing

_LINE_ENDS = str.maketrans("\r\n", "  ")
_NOT_SCORES = ("examples", "by_length", "min_length", "max_length")


def one_line(text: str) -> str:
    return text.translate(_LINE_ENDS)


def keep_inputs(output: str | None, inputs: Iterable[str | None]) -> None:
    written, read = Path(output or "").expanduser(), (Path(each).expanduser() for each in inputs if each)
    if written.is_file() and any(path.exists() and path.samefile(written) for path in read):
        raise SeqlensError(f"{output} is an input file. Choose another output, so that the input is kept.")


def file_or_standard_output(output: str | None) -> AbstractContextManager[BinaryIO]:
    return replacing(Path(output).expanduser()) if output else nullcontext(sys.stdout.buffer)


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
