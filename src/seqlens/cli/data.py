"""seqlens data"""

import sys
from collections.abc import Iterator
from pathlib import Path

from seqlens.cli.flags import KeyValues, OutputFile
from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.files import replacing

_USUAL_COUNT = 10_000


def data(
    name: str | None = None,
    /,
    *,
    out: OutputFile = None,
    mirror: str | None = None,
    count: int | None = None,
    seed: int | None = None,
    settings: KeyValues = None,
) -> None:
    """List the data sets and tasks; download a data set and print its folder; or write pairs of a generated task.

    Parameters
    ----------
    name
        The data set or the task.
    out
        For a data set, a folder to copy it to from the cache. For a task, a file in place of standard output.
    mirror
        For a data set: an address to use in place of https://raw.githubusercontent.com.
    count
        For a task: how many pairs. 10,000 by default.
    seed
        For a task: the same seed gives the same pairs.
    settings
        For a task: KEY=VALUE, such as vocabulary=26 or words=run,look,thrice. May be repeated.
    """
    from seqlens.data.public import catalogue
    from seqlens.data.tasks import TASKS

    if name is None:
        print("\n".join(_listing()))
    elif name in catalogue():
        from seqlens.workflows.download import download

        if count is not None or seed is not None or settings:
            raise SeqlensError(f"{name} is downloaded as it is. --count, --seed and --set are for generated tasks.")
        print(download(name, out=out, mirror=mirror))
    elif name not in TASKS:
        raise SeqlensError(f"There is no data set or task {name}. {suggest(name, [*catalogue(), *TASKS])}")
    elif mirror is not None:
        raise SeqlensError(f"{name} is generated, not downloaded. Leave --mirror out.")
    else:
        _write_pairs(name, out, _USUAL_COUNT if count is None else count, 1 if seed is None else seed, settings or [])


def _write_pairs(name: str, out: str | None, count: int, seed: int, settings: list[str]) -> None:
    if count < 1:
        raise SeqlensError(f"--count must be at least 1, not {count}.")
    from seqlens.workflows.tasks import task

    lines = (f"{source}\t{target}\n" for source, target in task(name, settings).pairs(count, seed))
    if out is None:
        sys.stdout.writelines(lines)
        return
    with replacing(Path(out).expanduser()) as file:
        file.writelines(line.encode() for line in lines)


def _listing() -> Iterator[str]:
    from seqlens.data.public import catalogue
    from seqlens.data.tasks import TASKS

    def entry(name: str, first: object, second: str) -> str:
        return f"  {name:<17}{first}\n{'':<19}{second}"

    yield "Generated"
    for name in TASKS:
        keys = TASKS[name].model_validate({}).model_dump(exclude={"kind"})
        values = (f"{key}={','.join(it) if isinstance(it, tuple) else str(it).lower()}" for key, it in keys.items())
        yield entry(name, TASKS[name].__doc__, " ".join(values))
    for heading, has_files in (("Downloaded", True), ("To fetch by hand; `seqlens data NAME` says where", False)):
        yield f"\n{heading}"
        for each in (each for each in catalogue().values() if bool(each.files) == has_files):
            yield entry(each.name, each.about, f"Licence: {each.licence}")
