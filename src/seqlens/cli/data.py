"""seqlens data"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from seqlens.core.errors import SeqlensError
from seqlens.core.files import replacing


def data(
    name: str | None = None,
    /,
    *,
    out: str | None = None,
    count: int = 10_000,
    seed: int = 1,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
) -> None:
    """List the generated tasks, or write pairs of one as tab-separated lines.

    Parameters
    ----------
    name
        The task.
    out
        The file to write; by default standard output.
    count
        How many pairs.
    seed
        The same seed gives the same pairs.
    settings
        KEY=VALUE, such as vocabulary=26 or words=run,look,thrice. May be repeated.
    """
    from seqlens.data.tasks import TASKS

    if name is None:
        for each in TASKS:
            keys = TASKS[each].model_validate({}).model_dump(exclude={"kind"})
            values = (f"{key}={','.join(it) if isinstance(it, tuple) else str(it).lower()}" for key, it in keys.items())
            print(f"{each:<12}{TASKS[each].__doc__}\n{'':<12}{' '.join(values)}")
        return
    if count < 1:
        raise SeqlensError(f"--count must be at least 1, not {count}.")
    from seqlens.workflows.tasks import task

    lines = (f"{source}\t{target}\n" for source, target in task(name, settings or ()).pairs(count, seed))
    if out is None:
        sys.stdout.writelines(lines)
        return
    with replacing(Path(out).expanduser()) as file:
        file.writelines(line.encode() for line in lines)
