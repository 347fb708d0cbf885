"""The `seqlens export` command, which writes a model for another runtime."""

from typing import Literal


def export(
    model: str,
    /,
    *,
    format: Literal["ctranslate2", "onnx"] | None = None,
    out: str | None = None,
    quantization: Literal["float32", "int8"] = "float32",
) -> None:
    """Write a model for a runtime that needs no PyTorch.

    Parameters
    ----------
    model
        A model folder.
    format
        The runtime to write for. By default that is CTranslate2 for a Transformer, and ONNX for the rest.
    out
        The folder to write; by default onnx/ or ctranslate2/ in the model's folder.
    quantization
        The type of the weights.
    """
    from seqlens.workflows.export import export as export_model

    folder = export_model(model, format=format, out=out, quantization=quantization)
    print(f"Exported: {folder}")
