"""The whole configuration, and the layers that it is made from."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import ValidationError, model_validator

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.registry import Settings
from seqlens.data.readers import read_text
from seqlens.data.tokens import TokensConfig
from seqlens.models.config import ModelConfig
from seqlens.presets import preset_text
from seqlens.search.config import SearchConfig
from seqlens.training.config import BUDGET_KEYS, TrainingConfig

Table = dict[str, Any]
Schema = TypeVar("Schema", bound=Settings)


class Config(Settings):
    method: Literal["neural"] = "neural"
    targets: Literal["given", "sources"] = "given"
    """With `sources`, the data is one column of text, and each text is its own target."""
    tokens: TokensConfig = TokensConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    search: SearchConfig = SearchConfig()

    @property
    def own_target(self) -> bool:
        return self.targets == "sources" or not self.model.encoder.reads_tokens

    @property
    def joint_vocabulary(self) -> bool:
        return self.own_target or self.model.joint_vocabulary

    @model_validator(mode="after")
    def _tokens_suit_the_model(self) -> Self:
        source, model = self.tokens.source, self.model
        if source.units == "files" and (model.noise.moves_tokens or model.encoder.reads_two or self.joint_vocabulary):
            raise ValueError(
                f"with tokens.source={source.kind} the source is no text, so it cannot be dropped, swapped, copied, "
                "tied to the target or read as two. Leave out the setting that asks for this."
            )
        if self.own_target and (self.tokens.source != self.tokens.target or model.encoder.reads_two):
            raise ValueError("a text that is its own target is one source, with one kind of tokens for both sides.")
        return self

    @model_validator(mode="after")
    def _joint_vocabulary_has_one_splitter(self) -> Self:
        if self.model.output.copies and self.tokens.source != self.tokens.target:
            raise ValueError(
                f"model.output={self.model.output.kind} copies tokens, so both sides need the same ones, but "
                f"tokens.source and tokens.target differ ({self.tokens.source.kind}, {self.tokens.target.kind}). "
                "Make them equal, as with --set tokens.source=words --set tokens.target=words."
            )
        if self.model.tie_embeddings == "all" and self.tokens.source != self.tokens.target:
            raise ValueError(
                "model.tie_embeddings=all needs one vocabulary, but tokens.source and tokens.target differ "
                f"({self.tokens.source.kind}, {self.tokens.target.kind}). Make them equal, or tie only the target."
            )
        return self


def preset_layer(name: str) -> Table:
    return {key: value for key, value in tomllib.loads(preset_text(name)).items() if key != "preset"}


def file_layer(path: str | Path) -> Table:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SeqlensError(f"{path} is not valid TOML: {error}. `seqlens presets lstm` prints an example.") from None


def settings_layer(settings: Mapping[str, Any] | Iterable[str]) -> Table:
    """From dotted keys with their values, or from KEY=VALUE strings."""
    settings = [settings] if isinstance(settings, str) else settings
    pairs = settings.items() if isinstance(settings, Mapping) else map(_parse_setting, settings)
    layer: Table = {}
    for key, value in pairs:
        for name in reversed(key.split(".")):
            value = {name: value}
        layer = merge(layer, value)
    return layer


def _parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not key or not equals:
        raise SeqlensError(f"--set {setting} is not of the form KEY=VALUE, as in --set model.dropout=0.2.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text


def merge(below: Any, above: Any) -> Any:
    """Lay one value over another. A name alone stands for a table of that kind; a new kind drops the old keys."""
    if isinstance(below, str) and isinstance(above, dict):
        below = {"kind": below}
    if isinstance(below, dict) and isinstance(above, str):
        above = {"kind": above}
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    if "kind" in below and above.get("kind", below["kind"]) != below["kind"]:
        return above
    return below | {key: merge(below.get(key), value) for key, value in above.items()}


def combine(*layers: Table) -> Table:
    """Later layers win. A budget replaces that of the layers below, whatever it was counted in."""
    table: Table = {}
    for layer in layers:
        if isinstance(training := layer.get("training"), dict) and any(training.get(key) for key in BUDGET_KEYS):
            layer = layer | {"training": dict.fromkeys(BUDGET_KEYS) | training}
        table = merge(table, layer)
    return table


def resolve(*layers: Table) -> Config:
    return resolve_as(Config, *layers)


def resolve_as(schema: type[Schema], *layers: Table) -> Schema:
    table = combine(schema().model_dump(), *layers)
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        raise SeqlensError(_explain(error, schema, table)) from None


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def changed_keys(old: Settings, new: Settings) -> list[str]:
    before, after = dict(flatten(old.model_dump())), dict(flatten(new.model_dump()))
    return [key for key in before | after if before.get(key) != after.get(key)]


def _explain(error: ValidationError, schema: type[Settings], table: Table) -> str:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        return _explain_unknown_key([str(name) for name in first["loc"]], schema, table)
    if first["type"] == "value_error":
        reason = str(first["ctx"]["error"])
        return f"{key}: {reason}" if key else reason
    return f"{key} cannot be {first['input']!r}. {first['msg'].replace('Input should', 'It should')}."


def _explain_unknown_key(path: list[str], schema: type[Settings], table: Table) -> str:
    """Offer the nearest key that the chosen kinds have, in any table."""
    holder = table
    for name in path[:-1]:
        holder = holder[name]
    given = next((key for key, _ in flatten({path[-1]: holder.pop(path[-1])})), path[-1])
    key = ".".join([*path[:-1], given])
    try:
        known = schema.model_validate(table)
    except ValidationError:
        known = schema()
    keys = [name.removesuffix(".kind") for name, _ in flatten(known.model_dump())]
    elsewhere = [name for name in keys if name.endswith(f".{given}")]
    kind = f" (its kind is {holder['kind']})" if "kind" in holder else ""
    advice = f"Did you mean {' or '.join(elsewhere)}?" if elsewhere else suggest(key, keys)
    return f"There is no option {key}{kind}. {advice}"
