"""Hide the warnings of one library for the length of a call, in a way that is safe from several threads."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast


@contextmanager
def ignoring_warnings(package: str, category: type[Warning] = UserWarning) -> Iterator[None]:
    """Ignore the warnings of a category that a package raises within this block.

    `warnings.catch_warnings` saves and restores all the filters, so two threads that overlap in it can leave an
    "ignore" behind for good. This adds one filter and takes that one away again.
    """
    filters = cast(list[Any], warnings.filters)
    entry = ("ignore", None, category, re.compile(rf"{package}\b"), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the host has reset its filters in the meantime
            filters.remove(entry)
