"""`seqlens.export`: writing a model for another runtime."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError, missing_extra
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
        model: A network that seqlens trained, or its folder.
        format: The runtime to write for. By default that is CTranslate2 for a Transformer that it can run, and ONNX
            for the rest.
        out: The folder to write. By default it is `onnx/` or `ctranslate2/` in the model's folder.
        quantization: The type of the exported weights.

    Returns:
        The exported folder.
    """
    if format not in (None, "ctranslate2", "onnx") or quantization not in ("float32", "int8"):
        raise SeqlensError("The format must be onnx or ctranslate2, and the quantization float32 or int8.")
    if not isinstance(model, Model):
        model = load(model, device="cpu")
    predictor = _exportable_predictor(model)
    if format is None:
        format = _choose_format(model, predictor)
    if out is None and not model.path.is_dir():
        raise SeqlensError(f"{model.path} is no folder to put an export in. Give one with {option('out')}.")
    folder = ModelFolder(model.path).export_folders[format] if out is None else Path(out).expanduser()
    if format == "onnx":
        _export_onnx(model, predictor, folder, quantization)
        return folder
    _check_for_ctranslate2(model, predictor)
    require_ctranslate2()
    spec = build_spec(predictor.network, predictor.tokenizers.never_output)
    write_folder(folder, spec, quantization, predictor.tokenizers, predictor.config, model.columns)
    return folder


def _exportable_predictor(model: Model) -> NeuralPredictor:
    """Refuse what no format can hold."""
    predictor = model.predictor
    if not isinstance(predictor, NeuralPredictor):
        raise _refusal(model, "only networks that seqlens trained can be")
    if model.info.interventions:
        raise _refusal(model, "an export would leave out the interventions that it runs under")
    for tokenizer in (predictor.tokenizers.source, predictor.tokenizers.target):
        if not isinstance(tokenizer.config, TextConfig):
            raise _refusal(model, f"an export reads plain text, and has no {tokenizer.config.kind} tokens")
    return predictor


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
    from seqlens.exporters.onnx.check import MAX_REAL_INPUTS, ExportCheck
    from seqlens.exporters.onnx.folder import write_onnx
    from seqlens.exporters.onnx.graph import Unsupported

    info = model.info
    contents = ExportContents(
        predictor, model.columns, info.lengths, info.confidence, info.summary, model.prefix, info.copied_kinds
    )
    try:
        write_onnx(
            folder, contents, quantization, ExportCheck(predictor, model.own_examples(MAX_REAL_INPUTS, MAX_REAL_INPUTS))
        )
    except Unsupported as part:
        presets = "auto, lstm, transformer and classifier"
        raise _refusal(model, f"seqlens has no ONNX graph for {part}. The presets {presets} can be exported") from None


def _refusal(model: Model, reason: str) -> SeqlensError:
    return SeqlensError(f"{model.path} cannot be exported: {reason}.")
