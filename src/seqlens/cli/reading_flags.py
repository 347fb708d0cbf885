"""The flags that every command with a DATA argument shares."""

from typing import Annotated

from cyclopts import Parameter

from seqlens.data.readers import ReadOptions


class UnknownFlag(Exception):
    """A flag that was taken for a path."""


def _refuse_flags(type_: object, paths: list[str] | str) -> None:
    for path in [paths] if isinstance(paths, str) else paths:
        if path.startswith("-") and path != "-":
            raise UnknownFlag(path)


# Cyclopts lets "-" through only together with every mistyped flag, so those are refused again here.
_PATH = Parameter(allow_leading_hyphen=True, validator=_refuse_flags)
DataPath = Annotated[str, _PATH]
DataPaths = Annotated[list[str], _PATH]
Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading data")]
