"""The base classes of all configuration, and the registries through which a configuration chooses a part by name."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler
from pydantic_core import core_schema

from seqlens.core.errors import suggest


class Settings(BaseModel):
    """A table of configuration keys. The docstring under a field is that key's documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)


class Part(Settings):
    """The settings of one kind of part, such as the LSTM cell. A subclass gives `kind` its name as the default."""

    kind: str


Family = TypeVar("Family", bound=Part)


class Registry(Generic[Family]):
    """Maps the names of one family of parts, such as the cells, to their settings classes.

    A field of the type `Annotated[Family, registry]` takes any kind in the registry.
    """

    def __init__(self, *kinds: type[Family]) -> None:
        self._kinds: dict[str, type[Family]] = {}
        for kind in kinds:
            self.register(kind)

    def register(self, kind: type[Family]) -> type[Family]:
        """Add a settings class under the default of its `kind` field. This can be used as a class decorator."""
        name = kind.model_fields["kind"].default
        self._kinds[name] = kind
        return kind

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __getitem__(self, name: str) -> type[Family]:
        if name not in self._kinds:
            raise ValueError(f"there is no kind {name!r}. {suggest(name, self._kinds)}")
        return self._kinds[name]

    def parse(self, value: object) -> Family:
        """Read a part's settings from the name of its kind alone, or from a table with the key `kind`."""
        if isinstance(value, Part):
            value = value.model_dump()
        if isinstance(value, str):
            value = {"kind": value}
        if not isinstance(value, dict) or not isinstance(value.get("kind"), str):
            raise ValueError(f"name a kind: {', '.join(self._kinds)}.")
        return self[value["kind"]].model_validate(value)

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(lambda part: part.model_dump())
        return core_schema.no_info_plain_validator_function(self.parse, serialization=serializer)
