"""Parts that a configuration chooses by their kind."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler
from pydantic_core import core_schema

from seqlens.core.errors import suggest


class Settings(BaseModel):
    """A table of configuration keys. The docstring under a field is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)


class Part(Settings):
    """The settings of one kind of part. A subclass gives `kind` its name as the default."""

    kind: str


Family = TypeVar("Family", bound=Part)


class Registry(Generic[Family]):
    """The kinds of one family of parts. `Annotated[Family, registry]` is a field that takes any of them."""

    def __init__(self, *kinds: type[Family]) -> None:
        self._kinds: dict[str, type[Family]] = {}
        for kind in kinds:
            self.register(kind)

    def register(self, kind: type[Family]) -> type[Family]:
        self._kinds[kind.model_fields["kind"].default] = kind
        return kind

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __getitem__(self, name: str) -> type[Family]:
        if name not in self._kinds:
            raise ValueError(f"there is no kind {name!r}. {suggest(name, self._kinds)}")
        return self._kinds[name]

    def parse(self, value: object) -> Family:
        """Read a part from its kind alone, or from a table with a `kind` key."""
        if isinstance(value, Part):
            value = value.model_dump()
        table = {"kind": value} if isinstance(value, str) else value
        if not isinstance(table, dict) or not isinstance(table.get("kind"), str):
            raise ValueError(f"name a kind: {', '.join(self._kinds)}.")
        return self[table["kind"]].model_validate(table)

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            self.parse, serialization=core_schema.plain_serializer_function_ser_schema(lambda part: part.model_dump())
        )
