"""`seqlens.export`: writing a model for another runtime."""

from pathlib import Path
from typing import Literal

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option
from seqlens.exporters.ctranslate2_folder import require_ctranslate2, write_folder
from seqlens.exporters.ctranslate2_spec import build_spec, check_exportable
from seqlens.inference.predictor import NeuralPredictor
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.load import load
from seqlens.workflows.model import Model


@entry_point
def export(
    model: Model | str | Path,
    *,
    format: Literal["ctranslate2"] = "ctranslate2",
    out: str | Path | None = None,
    quantization: Literal["float32", "int8"] = "float32",
) -> Path:
    """Write a Transformer in the format of CTranslate2, which `ExportedModel` runs without PyTorch.

    Args:
        model: A Transformer that seqlens trained, or its folder.
        format: The runtime to write for.
        out: The folder to write. By default it is `ctranslate2/` in the model's folder.
        quantization: The type of the exported weights.

    Returns:
        The exported folder.
    """
    if format != "ctranslate2" or quantization not in ("float32", "int8"):
        raise SeqlensError("The format must be ctranslate2, and the quantization float32 or int8.")
    if not isinstance(model, Model):
        model = load(model, device="cpu")
    predictor = model.predictor
    if not isinstance(predictor, NeuralPredictor):
        raise SeqlensError(f"{model.path} cannot be exported: only Transformers that seqlens trained can.")
    tokenizers = predictor.tokenizers
    if tokenizers.attachment or model.columns.second_source is not None:
        raise SeqlensError(f"{model.path} cannot be exported: CTranslate2 reads one source of plain text.")
    check_exportable(predictor.network.config)
    if len(predictor.networks) > 1:
        raise SeqlensError(
            f"{model.path} cannot be exported: CTranslate2 runs one network at a time, and not ensembles. "
            f"Export one of them, or train with {option('ensemble', 1)}."
        )
    if predictor.lexicon:
        raise SeqlensError(
            f"{model.path} cannot be exported: CTranslate2 would leave out its word list or its remembered pairs, "
            "and so give other answers."
        )
    require_ctranslate2()

    folder = ModelFolder(model.path).export_folder if out is None else Path(out).expanduser()
    spec = build_spec(predictor.network, tokenizers.never_output)
    write_folder(folder, spec, quantization, tokenizers, predictor.config, model.columns)
    return folder
