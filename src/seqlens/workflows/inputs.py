"""What the workflows share in handling inputs: the prefix before each source, and the reader's notes."""

from collections.abc import Iterable, Iterator, Sequence

from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.readers import Dataset, read_inputs
from seqlens.data.task_spec import TaskSpec


def check_prefix(prefix: str, task: TaskSpec) -> None:
    """Refuse a prefix for a model whose sources cannot have one."""
    if not prefix:
        return
    advice = f"Leave {option('prefix')} out."
    if task.reads_files:
        raise SeqlensError(f"This model reads files, which can have no text before them. {advice}")
    if task.is_text_only:
        raise SeqlensError(f"This model reads texts that are their own targets. {advice}")


def warn_of(dataset: Dataset) -> None:
    """Log what the reader noticed while the data was read, such as skipped rows."""
    for note in dataset.notes():
        log.warning("%s", note)


def text_lines(path: str) -> Iterator[str]:
    """Yield each line of a text file. One that cannot be read is empty, so that the others keep their numbers."""
    for chunk in read_inputs(path):
        for item in chunk:
            if item.problem:
                log.warning("%s, line %d: skipped, since it is %s.", path, item.line, item.problem)
            yield item.example.source if item.example else ""


def nonempty_lines(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        yield from filter(None, text_lines(path))


def as_list(data: object) -> Sequence[object]:
    """Return the parts of an argument that is a path, a list of paths or other data, to look for files among them."""
    return data if isinstance(data, list | tuple) else [data]
