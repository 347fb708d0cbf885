"""The kinds of text that copy-through can put back into an output."""

from collections.abc import Collection
from typing import Literal, get_args

Kind = Literal["tag", "address", "placeholder", "code", "number", "name", "symbol"]
ALL_KINDS: frozenset[str] = frozenset(get_args(Kind))

# Stands for a part of any kind that the model's tokenizer cannot read, so that changing it cannot be the model's job.
UNREADABLE = "unreadable"


def copied_kinds(setting: bool | Collection[str] | None) -> frozenset[str]:
    """Return the kinds that a value of `search.copy_through` stands for. With None, the training data is not known."""
    if setting is None:
        return frozenset([UNREADABLE])
    if setting is True:
        return ALL_KINDS
    return frozenset(setting or ())
