"""`seqlens.export`."""

from pathlib import Path
from typing import Literal

from seqlens.core.errors import SeqlensError
from seqlens.exporters.ctranslate2_folder import require_ctranslate2, write_folder
from seqlens.exporters.ctranslate2_spec import build_spec, check_exportable
from seqlens.inference.predictor import NeuralPredictor
from seqlens.workflows.folder.layout import ModelFolder
from seqlens.workflows.load import load
from seqlens.workflows.model import Model


def export(
    model: Model | str | Path,
    *,
    format: Literal["ctranslate2"] = "ctranslate2",
    out: str | Path | None = None,
    quantization: Literal["float32", "int8"] = "float32",
) -> Path:
    """Write a Transformer for CTranslate2, by default into the model's folder, and return where it is."""
    if format != "ctranslate2" or quantization not in ("float32", "int8"):
        raise SeqlensError("The format must be ctranslate2, and the quantization float32 or int8.")
    model = model if isinstance(model, Model) else load(model, device="cpu")
    if not isinstance(model.predictor, NeuralPredictor):
        raise SeqlensError(f"{model.path} cannot be exported: only Transformers that seqlens trained can.")
    config, tokenizers = ModelFolder(model.path).read_spec().config, model.predictor.tokenizers
    if len(model.predictor.networks) > 1:
        raise SeqlensError("CTranslate2 has no ensembles. Export the models one at a time.")
    if tokenizers.attachment or model.columns.second_source is not None:
        raise SeqlensError(f"{model.path} cannot be exported: CTranslate2 reads one source of plain text.")
    check_exportable(config.model)
    require_ctranslate2()
    folder = ModelFolder(model.path).export_folder if out is None else Path(out).expanduser()
    spec = build_spec(model.predictor.network, config.model, tokenizers.never_output)
    write_folder(folder, spec, quantization, tokenizers, config.search)
    return folder
