"""`seqlens.task`: synthetic tasks, which generate as many pairs as are wanted."""

from collections.abc import Iterable, Mapping
from typing import Any

from seqlens.core.errors import SeqlensError, suggest
from seqlens.data.tasks import TASKS, GeneratedTask
from seqlens.workflows.config import resolve_as, settings_layer


def task(name: str, settings: Mapping[str, Any] | Iterable[str] = ()) -> GeneratedTask:
    """Make a generator of pairs, to give to `seqlens.train` or to draw from with `.pairs(count, seed)`.

    Args:
        name: The task, such as `one-to-one`.
        settings: Its configuration keys with their values, such as the range of lengths.
    """
    if name not in TASKS:
        raise SeqlensError(f"There is no task {name}. {suggest(name, TASKS)}")
    return resolve_as(TASKS[name], settings_layer(settings))
