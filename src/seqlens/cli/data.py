"""The `seqlens data` command, which lists, downloads or generates data."""

import sys
from collections.abc import Iterator

from seqlens.cli.flags import KeyValues, OutputFile
from seqlens.core.arguments import check_count
from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.files import replacing
from seqlens.core.model_files import output_file

_DEFAULT_COUNT = 10_000
_DEFAULT_SEED = 1
_NAME_WIDTH = 17  # in the listing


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
    elif name in TASKS:
        if mirror is not None:
            raise SeqlensError(f"{name} is generated, not downloaded. Leave --mirror out.")
        _write_pairs(name, out, count, seed, settings or [])
    else:
        raise SeqlensError(f"There is no data set or task {name}. {suggest(name, [*catalogue(), *TASKS])}")


def _write_pairs(name: str, out: str | None, count: int | None, seed: int | None, settings: list[str]) -> None:
    """Generate pairs of a task, and write them as tab-separated lines to a file or to standard output."""
    if count is None:
        count = _DEFAULT_COUNT
    if seed is None:
        seed = _DEFAULT_SEED
    check_count("count", count)
    from seqlens.workflows.tasks import task

    pairs = task(name, settings).pairs(count, seed)
    lines = (f"{source}\t{target}\n" for source, target in pairs)
    if out is None:
        sys.stdout.writelines(lines)
        return
    with replacing(output_file(out)) as file:
        file.writelines(line.encode() for line in lines)


def _listing() -> Iterator[str]:
    """Yield the entries of each task with its default settings, and of each data set with its licence."""
    from seqlens.data.public import catalogue
    from seqlens.data.tasks import TASKS

    yield "Generated"
    for name in TASKS:
        defaults = TASKS[name].model_validate({}).model_dump(exclude={"kind"})
        settings = " ".join(_format_setting(key, value) for key, value in defaults.items())
        yield _format_entry(name, TASKS[name].__doc__, settings)

    data_sets = catalogue().values()
    sections = {
        "Downloaded": [data_set for data_set in data_sets if data_set.files],
        "To fetch by hand; `seqlens data NAME` says where": [data_set for data_set in data_sets if not data_set.files],
    }
    for heading, members in sections.items():
        yield f"\n{heading}"
        for data_set in members:
            yield _format_entry(data_set.name, data_set.about, f"Licence: {data_set.licence}")


def _format_setting(key: str, value: object) -> str:
    """Spell a setting as --set takes it."""
    if isinstance(value, tuple):
        return f"{key}={','.join(value)}"
    return f"{key}={str(value).lower()}"


def _format_entry(name: str, description: str | None, details: str) -> str:
    return f"  {name:<{_NAME_WIDTH}}{description}\n  {'':<{_NAME_WIDTH}}{details}"
