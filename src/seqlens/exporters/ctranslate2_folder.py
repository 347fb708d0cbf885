"""An exported folder: CTranslate2's files, and what turns text into its tokens. Running it needs no torch."""

import base64
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seqlens.core.checksums import file_checksum, json_checksum
from seqlens.core.constants import END, START, UNKNOWN
from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.examples import Prediction
from seqlens.core.files import write_bytes, write_json
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.log import log
from seqlens.core.model_files import EXPORT_FILE
from seqlens.core.option_names import command, option
from seqlens.core.stored import parse, parse_key, reading
from seqlens.data.readers import Columns, Input, parse_inputs
from seqlens.data.tokens import Tokenizer, Tokenizers
from seqlens.data.tokens.config import TokensConfig
from seqlens.data.tokens.pipeline import TextPipeline
from seqlens.inference.diagnostics import Diagnostics
from seqlens.search.config import SearchConfig

POSITIONS = 1024  # CTranslate2's own default limit on a source
_EXPORT_AGAIN = "Copy the whole folder again, or export the model anew."


def require_ctranslate2() -> Any:
    """Import CTranslate2, or say how to install it."""
    try:
        return import_module("ctranslate2")
    except ImportError:
        raise missing_extra("CTranslate2", "export") from None


def spellings(tokenizers: Tokenizers) -> tuple[list[str], list[str]]:
    """Return the spelling of each source id and of each target id. CTranslate2 finds a token by its spelling."""
    source = _distinct_spellings(tokenizers.source, list(tokenizers.features))
    if tokenizers.joint:
        return source, source
    return source, _distinct_spellings(tokenizers.target, ())


def _distinct_spellings(tokenizer: Tokenizer, features: Sequence[str]) -> list[str]:
    """Spell the tokens and then the features. The second of two that are spelled alike gets its id added."""
    names = [tokenizer.segmenter.spelling(token) for token in tokenizer.tokens]
    names += [f"⟨{feature}⟩" for feature in features]
    distinct: dict[str, None] = {}
    for index, name in enumerate(names):
        while name in distinct:
            name += f"#{index}"
        distinct[name] = None
    return list(distinct)


def write_folder(
    out: Path, spec: Any, quantization: str, tokenizers: Tokenizers, search: SearchConfig, columns: Columns
) -> None:
    """Write a CTranslate2 specification with its vocabularies, and all that `ExportedModel` needs beside it."""
    is_empty = not out.exists() or (out.is_dir() and not any(out.iterdir()))
    if not is_empty and not (out / EXPORT_FILE).exists():
        raise SeqlensError(f"{out} holds other files, which an export could replace. Choose another {option('out')}.")
    _add_vocabularies(spec, tokenizers)
    spec.validate()
    spec.optimize(quantization=quantization)

    tokens = TokensConfig(source=tokenizers.source.config, target=tokenizers.target.config)
    text = {"tokens": tokens.model_dump(), "search": search.model_dump(), "tokenizers": tokenizers.as_json()}
    text["columns"] = asdict(columns)
    with TemporaryDirectory() as scratch:
        spec.save(scratch)
        checksums = {file.name: file_checksum(file) for file in sorted(Path(scratch).iterdir())}
        # This goes first, so that an export that was stopped is refused, and may be written again.
        write_json(out / EXPORT_FILE, text | {"checksums": checksums | {EXPORT_FILE: _tokens_checksum(text)}})
        for name in checksums:
            write_bytes(out / name, Path(scratch, name).read_bytes())
    if "shared_vocabulary.json" not in checksums:  # CTranslate2 would prefer that of an earlier export
        (out / "shared_vocabulary.json").unlink(missing_ok=True)
    for side, tokenizer in (("source", tokenizers.source), ("target", tokenizers.target)):
        _write_subword_model(out / f"{side}.spm", tokenizer.segmenter.learned.split())


def _write_subword_model(path: Path, models: list[str]) -> None:
    """Write a side's SentencePiece model, if one alone cuts its words."""
    if len(models) == 1:
        write_bytes(path, base64.b64decode(models[0]))
        return
    path.unlink(missing_ok=True)
    if models:
        log.warning(
            f"Fine-tuning added subwords that no single {path.name} can hold, so there is none. "
            "seqlens.ExportedModel still reads the export."
        )


def _add_vocabularies(spec: Any, tokenizers: Tokenizers) -> None:
    source, target = spellings(tokenizers)
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    spec.config.unk_token = target[UNKNOWN]
    spec.config.eos_token = target[END]
    spec.config.bos_token = target[START]
    spec.config.decoder_start_token = target[START]
    spec.config.add_source_eos = True


def _tokens_checksum(saved: dict[str, Any]) -> str:
    """Return the checksum of seqlens.json. It leaves out the search and the columns, which may be edited."""
    return json_checksum([saved["tokens"], saved["tokenizers"]])


def _read_checked(folder: Path) -> dict[str, Any]:
    """Return the content of seqlens.json, after checking the folder against the checksums that it has, if any."""
    try:
        saved = dict(json.loads((folder / EXPORT_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise SeqlensError(f"{folder} has no readable {EXPORT_FILE}. Give a folder from {command('export')}.") from None
    with reading(folder / EXPORT_FILE, _EXPORT_AGAIN):
        checksums = parse(dict[str, str], saved.pop("checksums", {}), "checksums")
    for name, checksum in checksums.items():
        with reading(folder / name, _EXPORT_AGAIN):
            found = _tokens_checksum(saved) if name == EXPORT_FILE else file_checksum(folder / name)
            if found != checksum:
                raise ValueError("it does not match its checksum")
    return saved


@dataclass(frozen=True)
class _Output:
    """The ids that CTranslate2 chose for one input. It is not asked for their probabilities."""

    tokens: list[int]
    truncated: bool
    token_log_probs: list[float] = field(default_factory=list)
    log_prob: float = math.nan
    score: float = math.nan
    source_positions: None = None


class ExportedModel:
    """Runs a folder from `seqlens.export` on text, through CTranslate2 and without PyTorch.

    Args:
        path: The exported folder.
        **options: Arguments for `ctranslate2.Translator`, such as `device` or `intra_threads`.
    """

    @entry_point
    def __init__(self, path: str | Path, **options: Any) -> None:
        folder = Path(path).expanduser()
        saved = _read_checked(folder)
        with reading(folder / EXPORT_FILE, _EXPORT_AGAIN):
            tokenizers = Tokenizers.from_json(parse_key(TokensConfig, saved, "tokens"), saved["tokenizers"])
            self._search = parse_key(SearchConfig, saved, "search")
            self._search.check_fitted()
            self._columns = Columns(features=3 if tokenizers.features else None)  # for an export that names none
            if "columns" in saved:
                self._columns = parse_key(Columns, saved, "columns")
        self._pipeline = TextPipeline(tokenizers, self._search.limit)
        self._source_names, target_names = spellings(tokenizers)
        self._target_ids = {name: index for index, name in enumerate(target_names)}
        try:
            self._translator = require_ctranslate2().Translator(str(folder), **options)
        except RuntimeError as error:
            raise SeqlensError(
                f"CTranslate2 cannot open {folder} ({error}). If the folder is damaged, export the model anew."
            ) from error

    @entry_point
    def predict(self, inputs: Iterable[Input], *, beam: int | None = None, batch_size: int = 128) -> list[str]:
        """Return the best output for each input, and log the warnings that `Model.predict` does.

        Args:
            inputs: Sources, or (source, features) for a model that reads features, or a table with the columns of the
                training data. An empty input gets an empty output.
            beam: The number of hypotheses kept at each step. By default it is the model's own.
            batch_size: The most inputs that are decoded together.
        """
        parsed = parse_inputs(inputs, self._columns)
        examples = [example for example in parsed if example.source]
        sources = self._pipeline.encode_sources(examples)
        if any(len(ids) > POSITIONS for ids in sources):
            raise SeqlensError(f"An exported model reads at most {POSITIONS - 1:,} tokens. Shorten the longer inputs.")
        limits = self._pipeline.output_limits(sources)
        results = self._translator.translate_batch(
            [self._spell(ids[:-1]) for ids in sources],  # CTranslate2 adds the end token
            beam_size=beam or self._search.beam,
            length_penalty=self._search.length_penalty,
            max_batch_size=batch_size,
            min_decoding_length=0,
            max_decoding_length=min(max(limits, default=1), POSITIONS - 1),
        )
        predictions = [Prediction([])] * len(parsed)
        for example, source, result, limit in zip(examples, sources, results, limits, strict=True):
            ids = [self._target_ids[name] for name in result.hypotheses[0][:limit]]
            output = _Output(ids, truncated=len(ids) == limit)
            predictions[example.line - 1] = self._pipeline.prediction(example, source, [output])

        lengths = ExpectedLengths(self._search.warn_source_tokens, self._search.warn_ratio, self._columns.keep_empty)
        diagnostics = Diagnostics("input")
        diagnostics.note(parsed, predictions)
        diagnostics.note_lengths(parsed, predictions, lengths)
        diagnostics.warn()
        return [prediction.text for prediction in predictions]

    def _spell(self, ids: Sequence[int]) -> list[str]:
        return [self._source_names[index] for index in ids]
