"""What the user asked for, as far as it can be understood before the data is read."""

from dataclasses import dataclass
from typing import Any

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import Columns
from seqlens.data.tokens import SEGMENTERS
from seqlens.models.config import ENCODERS
from seqlens.workflows.config import Config, Table, combine, preset_layer, resolve
from seqlens.workflows.folder.layout import ModelFolder


@dataclass(frozen=True)
class Request:
    """`layer` holds the configuration file, the settings and the flags."""

    preset: str
    layer: Table

    @classmethod
    def of(cls, preset: str, *layers: Table) -> "Request":
        """A file that `seqlens presets` printed names its preset, which a preset given beside it overrides."""
        layer = combine(*layers)
        named = str(layer.pop("preset", "auto"))
        return cls(named if preset == "auto" else preset, layer)

    def check(self) -> None:
        """Refuse an unknown preset or table before the data is read. The rest may depend on the data."""
        preset_layer(self.preset)
        resolve({key: table for key, table in self.layer.items() if key not in ("model", "tokens")})

    def over(self, *lower: Table) -> Config:
        layers = *lower, preset_layer(self.preset), self.layer
        return resolve(*(map(_on_both_sides, layers) if self.own_target else layers))

    def fits(self, lower: Table) -> bool:
        try:
            self.over(lower)
        except SeqlensError:
            return False
        return True

    def alone(self, table: str, *lower: Table) -> Config:
        """With only this table of each layer, for what must be known before the others can be settled."""
        return resolve(*({table: layer.get(table, {})} for layer in (*lower, preset_layer(self.preset), self.layer)))

    def sets(self, table: str, key: str) -> bool:
        """Whether the user changed this from the preset's value."""
        return self._value(table, key) != Request(self.preset, {})._value(table, key)

    @property
    def own_target(self) -> bool:
        encoder = self._kind("model", "encoder")
        return self._value("targets") == "sources" or (encoder in ENCODERS and not ENCODERS[encoder].reads_tokens)

    def columns(self) -> Columns | None:
        """What to look for in a table, unless that is plain pairs. Columns of other names are taken in their order."""
        source, target, encoder = (
            self._kind("tokens", "source"),
            self._kind("tokens", "target"),
            self._kind("model", "encoder"),
        )
        label = "label" if target == "labels" else "target"
        if self.own_target:
            return Columns("text", None, own_target=True)
        if encoder in ENCODERS and ENCODERS[encoder].reads_two:
            first, second, label = (
                ("story", "question", "answer") if source == "story" else ("premise", "hypothesis", label)
            )
            return Columns(first, label, second_source=second)
        if source in SEGMENTERS and SEGMENTERS[source].units == "files":
            return Columns(source, "caption" if label == "target" else label, files=True)
        return Columns("text", label) if label == "label" else None

    def _value(self, *path: str) -> Any:
        value: Any = combine(preset_layer(self.preset), self.layer)
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def _kind(self, *path: str) -> str:
        value = self._value(*path)
        return str(value.get("kind") if isinstance(value, dict) else value)


def _on_both_sides(layer: Table) -> Table:
    """Of one text, the tokens need to be set only once."""
    tokens = layer.get("tokens")
    if not isinstance(tokens, dict) or len(tokens) != 1 or not tokens.keys() <= {"source", "target"}:
        return layer
    return layer | {"tokens": dict.fromkeys(("source", "target"), *tokens.values())}


@dataclass(frozen=True)
class Run:
    request: Request
    folder: ModelFolder
    base: ModelFolder | None  # to fine-tune
    resume: bool
    report: bool
    tensorboard: bool
    started: float

    @property
    def goes_on(self) -> bool:
        return self.resume and self.folder.is_ours()

    def columns(self) -> Columns | None:
        """What to look for in the data. Without a preset, a model that is resumed or fine-tuned says so itself."""
        earlier = self.folder if self.goes_on else self.base
        if (asked := self.request.columns()) or earlier is None or self.request.preset != "auto":
            return asked
        columns = earlier.columns()
        return (
            columns
            if columns.own_target or columns.files or columns.second_source
            else Request(earlier.preset(), {}).columns()
        )
