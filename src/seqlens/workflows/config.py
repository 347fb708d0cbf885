"""The whole configuration of a neural model, and how it is put together from layers.

A layer is a nested table of keys. Later layers override earlier ones: the defaults, the choices of `auto`, the preset,
the configuration file, the settings, and last the options for the budget and the seed.
"""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import ValidationError, model_validator

from seqlens.core.entry import plain_scalar
from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.option_names import by_interface, option, setting
from seqlens.core.registry import Settings
from seqlens.data.readers import read_text
from seqlens.data.task_spec import TargetKind, TaskSpec
from seqlens.data.tokens.config import SEGMENTERS, TokensConfig
from seqlens.models.config import ENCODERS, ModelConfig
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
    def task(self) -> TaskSpec:
        """What a model of this configuration reads and writes."""
        return _task(self.targets, self.model.encoder.kind, self.tokens.source.kind, self.tokens.target.kind)

    @property
    def joint_vocabulary(self) -> bool:
        """Whether the source and the target share one vocabulary."""
        return self.task.is_text_only or self.model.joint_vocabulary

    @model_validator(mode="after")
    def _tokens_suit_the_model(self) -> Self:
        source = self.tokens.source
        needs_text = self.model.noise.moves_tokens or self.task.reads_two_sources or self.joint_vocabulary
        if source.units == "files" and needs_text:
            raise ValueError(
                f"with tokens.source={source.kind} the source is no text, so it cannot be dropped, swapped, copied, "
                "tied to the target or read as two. Leave out the setting that asks for this."
            )
        if self.task.is_text_only and (source != self.tokens.target or self.task.reads_two_sources):
            raise ValueError("a text that is its own target is one source, with one kind of tokens for both sides.")
        return self

    @model_validator(mode="after")
    def _joint_vocabulary_is_of_text(self) -> Self:
        if not self.model.joint_vocabulary:
            return self
        for side, tokens in self.tokens:
            if len(tokens.sides) == 1:  # labels, or a story
                raise ValueError(
                    f"copying and model.tie_embeddings=all need one vocabulary for both sides, which tokens.{side}="
                    f"{tokens.kind} cannot share. Leave out the setting that asks for this."
                )
        return self


def task_of(table: Table) -> TaskSpec:
    """Derive the task from a table that need not be complete or valid, since the rest may depend on the data."""
    return _task(
        look_up(table, "targets"),
        encoder=_kind_at(table, "model", "encoder"),
        source_tokens=_kind_at(table, "tokens", "source"),
        target_tokens=_kind_at(table, "tokens", "target"),
    )


def _task(targets: object, encoder: str, source_tokens: str, target_tokens: str) -> TaskSpec:
    if encoder in ENCODERS and not ENCODERS[encoder].reads_tokens:
        return TaskSpec("none", "self")

    target: TargetKind = "sequence"
    if targets == "sources":
        target = "self"
    elif target_tokens == "labels":
        target = "label"

    if encoder in ENCODERS and ENCODERS[encoder].reads_two_sources:
        if source_tokens == "story":
            return TaskSpec("story", target)
        return TaskSpec("pair", target)
    if source_tokens in SEGMENTERS and SEGMENTERS[source_tokens].units == "files":
        return TaskSpec("files", target, media=source_tokens)
    return TaskSpec("text", target)


def look_up(table: Table, *path: str) -> Any:
    """Return the value under a path of keys, or None if the table does not have it."""
    value: Any = table
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def _kind_at(table: Table, *path: str) -> str:
    part = look_up(table, *path)
    if isinstance(part, dict):
        part = part.get("kind")
    return str(part or "")


def preset_layer(name: str) -> Table:
    """Return the layer that a preset sets."""
    layer = tomllib.loads(preset_text(name))
    del layer["preset"]
    return layer


def file_layer(path: str | Path) -> Table:
    """Read a layer from a TOML file."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        example = by_interface("`seqlens presets lstm` prints", '`seqlens.presets.preset_text("lstm")` gives')
        raise SeqlensError(f"{path} is not valid TOML: {error}. {example} an example.") from None


def settings_layer(settings: Mapping[str, Any] | Iterable[str]) -> Table:
    """Make a layer from dotted keys with their values, or from strings of the form KEY=VALUE."""
    if isinstance(settings, str):
        settings = [settings]
    if isinstance(settings, Mapping):
        pairs = list(settings.items())
    else:
        pairs = [_parse_setting(text) for text in settings]
    layer: Table = {}
    for key, value in pairs:
        nested = plain_scalar(value)
        for name in reversed(key.split(".")):
            nested = {name: nested}
        layer = merge(layer, nested)
    return layer


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        given = by_interface(f"--set {text}", f"The setting {text!r}")
        example = by_interface(setting("model.dropout", 0.2), "'model.dropout=0.2'")
        raise SeqlensError(f"{given} is not of the form KEY=VALUE, as in {example}.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # a bare word is a string


def merge(below: Any, above: Any) -> Any:
    """Lay one value over another. A name alone stands for a table of that kind, and a new kind drops the old keys."""
    if isinstance(below, str) and isinstance(above, dict):
        below = {"kind": below}
    if isinstance(below, dict) and isinstance(above, str):
        above = {"kind": above}
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    if "kind" in below and "kind" in above and above["kind"] != below["kind"]:
        return above
    return below | {key: merge(below.get(key), value) for key, value in above.items()}


def combine(*layers: Table) -> Table:
    """Merge layers so that later ones win. A budget replaces any earlier budget, whatever that was counted in."""
    table: Table = {}
    for layer in layers:
        training = layer.get("training")
        if isinstance(training, dict) and any(training.get(key) for key in BUDGET_KEYS):
            no_budget = dict.fromkeys(BUDGET_KEYS)
            layer = layer | {"training": no_budget | training}
        table = merge(table, layer)
    return table


def resolve(*layers: Table) -> Config:
    """Lay the layers over the defaults, and validate the result as a neural model's configuration."""
    return resolve_as(Config, *layers)


def resolve_as(schema: type[Schema], *layers: Table) -> Schema:
    """Lay the layers over the defaults of `schema`, and validate the result. A fault raises a `SeqlensError`."""
    table = combine(schema().model_dump(), *layers)
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        raise SeqlensError(_describe_error(error, schema, table)) from None


def check_arguments(schema: type[Settings], arguments: Mapping[str, Any]) -> None:
    """Refuse an argument that the key of its name in `schema` cannot hold, and name it as the user typed it."""
    try:
        schema.model_validate(arguments)
    except ValidationError as error:
        for fault in error.errors():
            if fault["loc"]:  # what is wrong among several keys shows only in the whole configuration
                raise SeqlensError(_describe_value(option(str(fault["loc"][0])), fault)) from None


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of a nested table with its dotted key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def changed_keys(old: Settings, new: Settings) -> list[str]:
    """Return the dotted keys whose values differ between two configurations."""
    before = dict(flatten(old.model_dump()))
    after = dict(flatten(new.model_dump()))
    return [key for key in before | after if before.get(key) != after.get(key)]


def _describe_error(error: ValidationError, schema: type[Settings], table: Table) -> str:
    fault = error.errors()[0]
    path = [str(name) for name in fault["loc"]]
    key = ".".join(path)
    if fault["type"] == "extra_forbidden":
        return _describe_unknown_key(path, schema, table)
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
        return f"{key}: {reason}" if key else reason
    return _describe_value(key, fault)


def _describe_value(name: str, fault: Mapping[str, Any]) -> str:
    expected = fault["msg"].replace("Input should", "It should")
    return f"{name} cannot be {fault['input']!r}. {expected}."


def _describe_unknown_key(path: list[str], schema: type[Settings], table: Table) -> str:
    """Name an unknown key, and offer the nearest key that the chosen kinds have, in any table."""
    *parents, name = path
    parent_table = look_up(table, *parents)
    # An unknown table is named by the first key that was set in it.
    unknown = dict(flatten({name: parent_table.pop(name)}))
    given = next(iter(unknown), name)
    key = ".".join([*parents, given])

    try:
        without_key = schema.model_validate(table)
    except ValidationError:
        without_key = schema()
    # After a second mistake these are the keys of the default kinds, which may include the one that was refused.
    known_keys = [known.removesuffix(".kind") for known, _ in flatten(without_key.model_dump()) if known != key]
    in_other_tables = [known for known in known_keys if known.endswith(f".{given}")]
    if in_other_tables:
        advice = f"Did you mean {' or '.join(in_other_tables)}?"
    else:
        advice = suggest(key, known_keys)
    if "kind" in parent_table:
        return f"There is no option {key} (its kind is {parent_table['kind']}). {advice}"
    return f"There is no option {key}. {advice}"
