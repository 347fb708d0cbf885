"""Checks of the numbers that users pass, so that one mistake gets one message from every command and function."""

from numbers import Integral
from typing import SupportsFloat

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option


def check_count(name: str, value: object, least: int = 1, most: int | None = None, *, flag: str | None = None) -> None:
    """Refuse a value that is no whole number within the bounds. `name` and `flag` are as for `option`."""
    spelled = option(name, flag=flag)
    if not isinstance(value, Integral):
        raise SeqlensError(f"{spelled} must be a whole number, not {value!r}.")
    if most is not None and not least <= int(value) <= most:
        raise SeqlensError(f"{spelled} must be between {least} and {most:,}, not {value}.")
    if int(value) < least:
        raise SeqlensError(f"{spelled} must be at least {least}, not {value}.")


def check_between(name: str, value: object, least: float, most: float) -> None:
    """Refuse a value that is no number within the bounds, which are included."""
    if not (isinstance(value, SupportsFloat) and least <= float(value) <= most):
        raise SeqlensError(f"{option(name)} must be between {least} and {most}, not {value!r}.")
