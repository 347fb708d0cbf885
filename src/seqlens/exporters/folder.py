"""What the formats share in writing an exported folder."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seqlens.core.checksums import file_checksum
from seqlens.core.errors import SeqlensError
from seqlens.core.files import output_folder, write_bytes, write_json
from seqlens.core.log import log
from seqlens.core.model_files import EXPORT_FILE
from seqlens.core.option_names import option
from seqlens.data.tokens import Tokenizers
from seqlens.runtime.folder import description_checksum

# What an earlier export may have left, which a new one may lack. CTranslate2 would prefer a shared vocabulary.
_OPTIONAL_FILES = ("shared_vocabulary.json", "source.spm", "target.spm")


@contextmanager
def draft_folder(out: Path) -> Iterator[Path]:
    """Give a temporary folder, whose files take the place of an earlier export once the block has ended well."""
    output_folder(out)
    is_empty = not out.exists() or not any(out.iterdir())
    if not is_empty and not (out / EXPORT_FILE).exists():
        raise SeqlensError(f"{out} holds other files, which an export could replace. Choose another {option('out')}.")
    with TemporaryDirectory() as scratch:
        yield Path(scratch)
        names = {file.name for file in Path(scratch).iterdir()}
        for name in {*_OPTIONAL_FILES, *_files_of_earlier_export(out)} - names:
            (out / name).unlink(missing_ok=True)
        # The description goes first, so that an export that was stopped is refused, and may be written again.
        for name in [EXPORT_FILE, *sorted(names - {EXPORT_FILE})]:
            write_bytes(out / name, Path(scratch, name).read_bytes())


def describe(folder: Path, description: dict[str, Any]) -> None:
    """Write seqlens.json with the checksums of the files that are there."""
    checksums = {file.name: file_checksum(file) for file in sorted(folder.iterdir()) if file.name != EXPORT_FILE}
    checksums[EXPORT_FILE] = description_checksum(description)
    write_json(folder / EXPORT_FILE, description | {"checksums": checksums})


def write_subword_models(folder: Path, tokenizers: Tokenizers) -> None:
    """Write the SentencePiece models, which are only for other programs and so need no checksums."""
    for side, tokenizer in (("source", tokenizers.source), ("target", tokenizers.target)):
        _write_subword_model(folder / f"{side}.spm", tokenizer.segmenter.learned.split())


def describe_tokens(tokenizers: Tokenizers) -> dict[str, Any]:
    kinds = {"source": tokenizers.source.config.model_dump(), "target": tokenizers.target.config.model_dump()}
    return {"tokens": kinds, "tokenizers": tokenizers.as_json()}


def _write_subword_model(path: Path, models: list[str]) -> None:
    """Write a side's SentencePiece model, if one alone cuts its words."""
    if len(models) == 1:
        write_bytes(path, base64.b64decode(models[0]))
    elif models:
        log.warning(
            f"Fine-tuning added subwords that no single {path.name} can hold, so there is none. "
            "seqlens.ExportedModel still reads the export."
        )


def _files_of_earlier_export(out: Path) -> list[str]:
    try:
        listed = json.loads((out / EXPORT_FILE).read_bytes())["checksums"]
        return [file.name for file in out.iterdir() if file.name in listed]
    except (OSError, ValueError, LookupError, TypeError):
        return []
