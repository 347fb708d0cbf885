"""What weights and checkpoints record of the other files that they were trained with.

Weights give wrong answers with another vocabulary, or in another network that has the same shapes. The record is in the
header of their own file. All that it covers is written before the first weights and stays as it is, so no crash and no
reader can come between a file and its checksum.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from seqlens.core.stored import BadKey, shown
from seqlens.workflows.config import Table, flatten

_METADATA_KEY = "trained_with"
# How the keys of config.json start that belong to the weights, for either method.
_FIXED_KEYS = ("targets", "tokens.", "model.", "alignment.", "table.", "data.columns.files", "data.columns.own_target")
# Keys within those that act only in training, or only in a search.
_FREE_KEYS = {"dropout", "noise", "decoding", "candidates", "translations"}


@dataclass(frozen=True)
class Manifest:
    """The settings and the files without which some weights mean nothing.

    Attributes:
        settings: The values of dotted keys of config.json.
        checksums: The checksums of files, by their paths within the model's folder.
    """

    settings: dict[str, Any]
    checksums: dict[str, str]

    @classmethod
    def of(cls, config: Table, checksums: Mapping[str, str]) -> "Manifest":
        """Make the manifest of a folder from its config.json and the checksums of its other files."""
        settings = {}
        for key, value in flatten(config):
            if key.startswith(_FIXED_KEYS) and _FREE_KEYS.isdisjoint(key.split(".")):
                settings[key] = value
        return cls(settings, dict(checksums))

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Manifest":
        """Read the manifest of a safetensors file. That of a file of seqlens 0.1 is empty."""
        if _METADATA_KEY not in metadata:
            return cls({}, {})
        return cls(**json.loads(metadata[_METADATA_KEY]))

    def as_metadata(self) -> dict[str, str]:
        return {_METADATA_KEY: json.dumps(asdict(self), separators=(",", ":"))}

    def check_settings(self, config: Table) -> None:
        """Raise `BadKey` for the first setting that has another value in this config.json."""
        current = dict(flatten(config))
        for key, value in self.settings.items():
            if key not in current:
                raise BadKey(f"{key} is missing. The model was trained with {shown(value)}.")
            if current[key] != value:
                raise BadKey.value(key, current[key], f"The model was trained with {shown(value)}.")
