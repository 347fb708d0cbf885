"""Names of options and commands for messages, spelled as the reader would type them.

The same mistake can be made on the command line and in Python. A message therefore never spells out a flag. It calls
these functions, which give `--beam 5` to the one reader and `beam=5` to the other.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_on_command_line = ContextVar("on_command_line", default=False)


@contextmanager
def command_line() -> Iterator[None]:
    """Within this block, messages are written for a user of the command line."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def by_interface(cli: str, python: str) -> str:
    """Choose between two wordings, for advice that the other functions here cannot spell."""
    return cli if _on_command_line.get() else python


def option(name: str, value: object = None, *, flag: str | None = None) -> str:
    """Spell an option: `--batch-size 8` or `batch_size=8`, `--resume` or `resume=True`.

    Args:
        name: The Python argument.
        value: A value to show with it. Without one, only the name is given.
        flag: The flag without its dashes, where that is not the argument's name.
    """
    argument = name if value is None else f"{name}={_literal(value)}"
    return by_interface(_flag(flag or name, value), f"`{argument}`")


def reading_option(name: str, value: object = None) -> str:
    """Spell an option for reading a file: `--no-header` or `ReadOptions(header=False)`."""
    shown = "..." if value is None else _literal(value)
    return by_interface(_flag(name, value), f"`ReadOptions({name}={shown})`")


def setting(key: str, value: object = None) -> str:
    """Spell a configuration key: `--set model.width=64` or `settings={"model.width": 64}`. No value stands for N."""
    if value is None:
        return by_interface(f"--set {key}=N", f'`settings={{"{key}": N}}`')
    return by_interface(f"--set {key}={value}", f'`settings={{"{key}": {_literal(value)}}}`')


def command(name: str, *, python: str | None = None) -> str:
    """Spell a command: `seqlens train` or `seqlens.train`. `python` names a function that is called otherwise."""
    return by_interface(f"`seqlens {name}`", f"`{python or f'seqlens.{name}'}`")


def _flag(name: str, value: object) -> str:
    dashed = name.replace("_", "-")
    if value is None or value is True:
        return f"--{dashed}"
    if value is False:
        return f"--no-{dashed}"
    return f"--{dashed} {value}"


def _literal(value: object) -> str:
    if isinstance(value, int | float):
        return repr(value)
    return json.dumps(str(value), ensure_ascii=False)
