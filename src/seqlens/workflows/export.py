"""`seqlens.export`: writing a model for another runtime."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError, missing_extra
from seqlens.core.log import log
from seqlens.core.option_names import option
from seqlens.data.tokens.kinds import TextConfig
from seqlens.exporters.ctranslate2_folder import write_folder
from seqlens.exporters.ctranslate2_spec import build_spec, check_exportable
from seqlens.inference.predictor import NeuralPredictor
from seqlens.runtime.ctranslate2_predictor import require_ctranslate2
from seqlens.runtime.folder import ExportContents
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.load import load
from seqlens.workflows.model import Model

if TYPE_CHECKING:
    from seqlens.pretrained.hf.text import TextToText


@entry_point
def export(
    model: Model | str | Path,
    *,
    format: Literal["ctranslate2", "onnx"] | None = None,
    out: str | Path | None = None,
    quantization: Literal["float32", "int8"] = "float32",
) -> Path:
    """Write a model for a runtime that needs no PyTorch. `ExportedModel` runs the result.

    Args:
        model: A network that seqlens trained or a pretrained model from text to text, or its folder or name. The
            export keeps the prefix and the languages that the model was loaded with.
        format: The runtime to write for. By default that is CTranslate2 for a pretrained model and for a Transformer
            that it can run, and ONNX for the rest.
        out: The folder to write. By default it is `onnx/` or `ctranslate2/` in the model's folder.
        quantization: The type of the exported weights.

    Returns:
        The exported folder.
    """
    if format not in (None, "ctranslate2", "onnx") or quantization not in ("float32", "int8"):
        raise SeqlensError("The format must be onnx or ctranslate2, and the quantization float32 or int8.")
    if not isinstance(model, Model):
        model = load(model, device="cpu")
    if model.info.interventions:
        raise _refusal(model, "an export would leave out the interventions that it runs under")
    if isinstance(model.predictor, NeuralPredictor):
        return _export_network(model, model.predictor, format, out, quantization)
    return _export_pretrained(model, format, out, quantization)


def _export_folder(model: Model, format: str, out: str | Path | None) -> Path:
    if out is not None:
        return Path(out).expanduser()
    if not model.path.is_dir():
        raise SeqlensError(f"{model.path} is no folder to put an export in. Give one with {option('out')}.")
    return ModelFolder(model.path).export_folders[format]


def _contents(model: Model) -> ExportContents:
    info = model.info
    return ExportContents(
        model.predictor, model.columns, info.lengths, info.confidence, info.summary, model.prefix, info.copied_kinds
    )


def _export_pretrained(model: Model, format: str | None, out: str | Path | None, quantization: str) -> Path:
    predictor = _text_to_text(model)
    if format == "onnx":
        raise _refusal(model, f"a pretrained model is written only for CTranslate2. Leave {option('format')} out")
    folder = _export_folder(model, "ctranslate2", out)
    require_ctranslate2()
    from seqlens.exporters.converted_folder import MAX_REAL_INPUTS, Convertible, write_converted
    from seqlens.exporters.converted_spec import ConversionFailed
    from seqlens.pretrained.hf.export_settings import search_settings, settings_left_out, token_settings
    from seqlens.pretrained.hf.quiet import quietly

    left_out = settings_left_out(predictor)
    if left_out:
        raise _refusal(
            model, f"CTranslate2 cannot follow {left_out[0]}. Take that out of its generation_config.json, if you can"
        )
    parts = Convertible(predictor.model, predictor.tokenizer, token_settings(predictor), search_settings(predictor))
    if parts.search.repetition_penalty != 1:
        log.warning("CTranslate2 applies repetition_penalty in a way of its own, so some outputs may differ.")
    examples = model.own_examples(MAX_REAL_INPUTS, MAX_REAL_INPUTS)
    try:
        with quietly():
            write_converted(folder, _contents(model), parts, quantization, examples)
    except ConversionFailed as reason:
        raise _refusal(model, f"CTranslate2's converter does not take it ({reason})") from reason
    return folder


def _text_to_text(model: Model) -> "TextToText":
    """Return the predictor of a pretrained model that reads text and writes text, and refuse any other."""
    if "transformers" in sys.modules:  # else the model is none of its models
        from seqlens.pretrained.hf.text import TextToText

        if isinstance(model.predictor, TextToText):
            return model.predictor
    raise _refusal(model, "only networks that seqlens trained can be, and pretrained encoder-decoders that read text")


def _export_network(
    model: Model, predictor: NeuralPredictor, format: str | None, out: str | Path | None, quantization: str
) -> Path:
    tokenizers = predictor.tokenizers
    for tokenizer in (tokenizers.source, tokenizers.target):
        if not isinstance(tokenizer.config, TextConfig):
            raise _refusal(model, f"an export reads plain text, and has no {tokenizer.config.kind} tokens")
    if format is None:
        format = _choose_format(model, predictor)
    folder = _export_folder(model, format, out)
    if format == "onnx":
        _export_onnx(model, predictor, folder, quantization)
        return folder
    _check_for_ctranslate2(model, predictor)
    require_ctranslate2()
    spec = build_spec(predictor.network, tokenizers.never_output)
    write_folder(folder, spec, quantization, tokenizers, predictor.config, model.columns, model.prefix)
    return folder


def _choose_format(model: Model, predictor: NeuralPredictor) -> Literal["ctranslate2", "onnx"]:
    try:
        _check_for_ctranslate2(model, predictor)
    except SeqlensError:
        return "onnx"
    return "ctranslate2"


def _check_for_ctranslate2(model: Model, predictor: NeuralPredictor) -> None:
    check_exportable(predictor.network.config)
    onnx = f"Try {option('format', 'onnx')}"
    if model.columns.second_source is not None:
        raise _refusal(model, f"CTranslate2 reads one source. {onnx}")
    if len(predictor.networks) > 1:
        raise _refusal(model, f"CTranslate2 runs one network at a time, and not ensembles. {onnx}")
    if predictor.lexicon:
        raise _refusal(model, f"CTranslate2 would leave out its word list or its remembered pairs. {onnx}")


def _export_onnx(model: Model, predictor: NeuralPredictor, folder: Path, quantization: str) -> None:
    if model.info.task.is_text_only:
        raise _refusal(model, "it is a model of text alone, and an export only answers inputs")
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise missing_extra("ONNX", "export")
    from seqlens.exporters.onnx.check import MAX_REAL_INPUTS, onnx_check
    from seqlens.exporters.onnx.folder import write_onnx
    from seqlens.exporters.onnx.graph import Unsupported

    check = onnx_check(predictor, model.own_examples(MAX_REAL_INPUTS, MAX_REAL_INPUTS))
    try:
        write_onnx(folder, _contents(model), quantization, check)
    except Unsupported as part:
        presets = "auto, lstm, transformer and classifier"
        raise _refusal(model, f"seqlens has no ONNX graph for {part}. The presets {presets} can be exported") from None


def _refusal(model: Model, reason: str) -> SeqlensError:
    return model.refusal(f"cannot be exported: {reason}.")
