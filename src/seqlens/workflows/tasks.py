"""`seqlens.task`."""

from collections.abc import Iterable, Mapping
from typing import Any

from seqlens.core.errors import SeqlensError, suggest
from seqlens.data.tasks import TASKS, Task
from seqlens.workflows.config import resolve_as, settings_layer


def task(name: str, settings: Mapping[str, Any] | Iterable[str] = ()) -> Task:
    """A generator of pairs, to give to `seqlens.train` or to draw from with `.pairs(count, seed)`."""
    if name not in TASKS:
        raise SeqlensError(f"There is no task {name}. {suggest(name, TASKS)}")
    return resolve_as(TASKS[name], settings_layer(settings))
