"""An exported folder: CTranslate2's files, and what turns text into its tokens. Running it needs no torch."""

import base64
import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seqlens.core.constants import END, START, UNKNOWN
from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.examples import Example
from seqlens.core.files import write_bytes, write_json
from seqlens.data.readers import clean_text
from seqlens.data.tokens import Tokenizer, Tokenizers, TokensConfig
from seqlens.search.config import SearchConfig

TEXT_FILE = "seqlens.json"
POSITIONS = 1024  # CTranslate2's own default limit on a source


def require_ctranslate2() -> Any:
    try:
        return import_module("ctranslate2")
    except ImportError:
        raise missing_extra("CTranslate2", "export") from None


def spellings(tokenizers: Tokenizers) -> tuple[list[str], list[str]]:
    """CTranslate2 finds a token by its spelling, so the second of two that are spelled alike gets its id added."""

    def spell(tokenizer: Tokenizer, features: Sequence[str]) -> list[str]:
        names: dict[str, None] = {}
        for name in [*map(tokenizer.segmenter.spelling, tokenizer.tokens), *(f"⟨{each}⟩" for each in features)]:
            while name in names:
                name += f"#{len(names)}"
            names[name] = None
        return list(names)

    source = spell(tokenizers.source, list(tokenizers.features))
    return source, source if tokenizers.source is tokenizers.target else spell(tokenizers.target, ())


def write_folder(out: Path, spec: Any, quantization: str, tokenizers: Tokenizers, search: SearchConfig) -> None:
    if out.exists() and not (out / TEXT_FILE).exists() and (not out.is_dir() or any(out.iterdir())):
        raise SeqlensError(f"{out} holds other files, which an export could replace. Choose another --out.")
    source, target = spellings(tokenizers)
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    spec.config.unk_token, spec.config.eos_token = target[UNKNOWN], target[END]
    spec.config.bos_token = spec.config.decoder_start_token = target[START]
    spec.config.add_source_eos = True
    spec.validate()
    spec.optimize(quantization=quantization)

    tokens = TokensConfig(source=tokenizers.source.config, target=tokenizers.target.config)
    text = {"tokens": tokens.model_dump(), "search": search.model_dump(), "tokenizers": tokenizers.as_json()}
    write_json(out / TEXT_FILE, text)
    with TemporaryDirectory() as scratch:
        spec.save(scratch)
        written = {file.name for file in Path(scratch).iterdir()}
        for name in written:
            write_bytes(out / name, Path(scratch, name).read_bytes())
    if "shared_vocabulary.json" not in written:  # an earlier export's would be read first
        (out / "shared_vocabulary.json").unlink(missing_ok=True)
    for side, tokenizer in (("source", tokenizers.source), ("target", tokenizers.target)):
        if tokenizer.segmenter.learned:
            write_bytes(out / f"{side}.spm", base64.b64decode(tokenizer.segmenter.learned))


class ExportedModel:
    """Runs an exported folder on text. `options` go to `ctranslate2.Translator`."""

    def __init__(self, path: str | Path, **options: Any) -> None:
        try:
            saved = json.loads(Path(path, TEXT_FILE).read_bytes())
        except (OSError, ValueError):
            raise SeqlensError(f"{path} has no readable {TEXT_FILE}. Give a folder from `seqlens export`.") from None
        self._tokenizers = Tokenizers.from_json(TokensConfig.model_validate(saved["tokens"]), saved["tokenizers"])
        self._search = SearchConfig.model_validate(saved["search"])
        self._source_names, target_names = spellings(self._tokenizers)
        self._target_ids = {name: index for index, name in enumerate(target_names)}
        self._translator = require_ctranslate2().Translator(str(path), **options)

    def predict(
        self, inputs: Sequence[str | tuple[str, str]], *, beam: int | None = None, batch_size: int = 128
    ) -> list[str]:
        """The best output for each source, or for each (source, features)."""
        if isinstance(inputs, str):
            raise SeqlensError(f"Give a list of inputs, not one string: [{inputs[:40]!r}].")
        tabs = 1 if self._tokenizers.features else 0
        cells = [[*given.rsplit("\t", tabs), ""][:2] if isinstance(given, str) else given for given in inputs]
        sources = [self._tokenizers.encode_source(Example(clean_text(s), None, clean_text(f))) for s, f in cells]
        limits = [self._search.limit(len(ids)) for ids in sources]
        if any(len(ids) > POSITIONS for ids in sources):
            raise SeqlensError(f"An exported model reads at most {POSITIONS - 1:,} tokens. Shorten the longer inputs.")
        results = self._translator.translate_batch(
            [[self._source_names[index] for index in ids[:-1]] for ids in sources],
            beam_size=beam or self._search.beam,
            length_penalty=self._search.length_penalty,
            max_batch_size=batch_size,
            min_decoding_length=0,
            max_decoding_length=min(max(limits, default=1), POSITIONS - 1),
        )
        return [
            self._tokenizers.target.decode(self._target_ids[name] for name in result.hypotheses[0][:limit])
            for result, limit in zip(results, limits, strict=True)
        ]
