"""Hiding a library's warnings for the length of a call, in a way that is safe from several threads."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast


@contextmanager
def ignoring_warnings(category: type[Warning] = Warning, *, package: str = "", message: str = "") -> Iterator[None]:
    """Ignore some warnings within this block.

    `warnings.catch_warnings` saves and restores all the filters, so two threads that overlap in it can leave an
    "ignore" behind for good. This adds one filter and takes that one away again.

    Args:
        category: The class of the warnings.
        package: The package that raises them. By default that is any.
        message: A regular expression that their text starts with.
    """
    module = rf"{package}\b" if package else ""
    entry = ("ignore", re.compile(message), category, re.compile(module), 0)
    filters = cast(list[Any], warnings.filters)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the host has reset its filters in the meantime
            filters.remove(entry)
