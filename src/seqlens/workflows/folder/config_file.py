"""The content of config.json: a header, the configuration, and what is remembered of the data.

The functions here take the file's JSON, and raise `BadKey` for a value that is missing or wrong.
"""

from dataclasses import asdict
from typing import Any

from seqlens.core.model_files import FORMAT
from seqlens.core.registry import Settings
from seqlens.core.stored import BadKey, parse, parse_key
from seqlens.core.training_record import Fit
from seqlens.data.readers import Columns
from seqlens.workflows.config import Schema, Table
from seqlens.workflows.folder.spec import ModelSpec, Provenance

# Version 2 added keys and files, such as members/ and wordlist.json. A folder of version 1 reads as one without them.
FORMAT_VERSION = 2


def config_as_json(config: Settings, provenance: Provenance) -> Table:
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "seqlens_version": provenance.seqlens_version,
        "preset": provenance.preset,
        "init": provenance.init,
    }
    data = {
        "columns": asdict(provenance.columns),
        "fingerprint": provenance.fingerprint,
        "pairs": provenance.pairs,
        "files": list(provenance.files),
        "fit": asdict(provenance.fit) if provenance.fit else None,
    }
    return header | config.model_dump() | {"data": data}


def our_part(saved: Any) -> Any:
    """Return what seqlens wrote of a config.json. In that of a fine-tuned model, this is under one key."""
    if isinstance(saved, dict) and is_our_config(saved.get(FORMAT)):
        return saved[FORMAT]
    return saved


def is_our_config(saved: Any) -> bool:
    """Return whether seqlens wrote some JSON as a config.json, even if its key `format` has been spoilt since."""
    if not isinstance(saved, dict):
        return False
    return saved.get("format") == FORMAT or {"format_version", "preset", "tokens", "data"} <= saved.keys()


def parse_format_version(saved: Table) -> int:
    """Check the keys that say how to read the others, and return the version of the format."""
    if parse_key(str, saved, "format") != FORMAT:
        raise BadKey.value("format", saved["format"], f'It should be "{FORMAT}".')
    version = parse_key(int, saved, "format_version")
    if version < 1:
        raise BadKey.value("format_version", version, "It should be at least 1.")
    return version


def parse_config(saved: Table, schema: type[Schema]) -> Schema:
    """Return the configuration. Keys that were added after the file was written get their defaults."""
    for name, field in schema.model_fields.items():
        if isinstance(field.default, Settings) and name not in saved:
            raise BadKey.missing(name)
    if "tokens" in schema.model_fields:
        for side in ("source", "target"):  # Other tokens would fit the same weights, and give wrong answers.
            parse_key(object, saved, "tokens", side)
    return parse(schema, {name: saved[name] for name in schema.model_fields if name in saved})


def parse_provenance(saved: Table) -> Provenance:
    return Provenance(
        preset=parse_key(str, saved, "preset"),
        columns=parse_key(Columns, saved, "data", "columns"),
        fingerprint=parse_key(str, saved, "data", "fingerprint"),
        pairs=parse_key(int, saved, "data", "pairs"),
        init=parse(str | None, saved.get("init"), "init"),
        seqlens_version=parse(str | None, saved.get("seqlens_version"), "seqlens_version"),
        files=tuple(parse(list[str], saved["data"].get("files", []), "data", "files")),
        fit=parse(Fit | None, saved["data"].get("fit"), "data", "fit"),
    )


def check_ready_to_predict(spec: ModelSpec) -> None:
    """Check the keys that may be null in general, but not for this model once it has been trained."""
    if spec.tokenizers.reads_features and spec.provenance.columns.features is None:
        raise BadKey("data.columns.features is missing or null. The model reads features, so it should be a column.")
    spec.config.search.check_fitted()
