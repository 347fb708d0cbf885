"""Where a command's results go."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from seqlens.core.errors import SeqlensError
from seqlens.core.files import replacing

_LINE_ENDS = str.maketrans("\r\n", "  ")


def one_line(text: str) -> str:
    return text.translate(_LINE_ENDS)


def keep_inputs(output: str | None, inputs: Iterable[str | None]) -> None:
    written, read = Path(output or "").expanduser(), (Path(each).expanduser() for each in inputs if each)
    if written.is_file() and any(path.exists() and path.samefile(written) for path in read):
        raise SeqlensError(f"{output} is an input file. Choose another output, so that the input is kept.")


def file_or_standard_output(output: str | None) -> AbstractContextManager[BinaryIO]:
    return replacing(Path(output).expanduser()) if output else nullcontext(sys.stdout.buffer)
