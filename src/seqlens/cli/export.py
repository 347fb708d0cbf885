"""The `seqlens export` command, which writes a model for another runtime."""

from typing import Literal

from seqlens.cli.flags import LoadFlags, Prefix, SourceLanguage, TargetLanguage


def export(
    model: str,
    /,
    *,
    format: Literal["ctranslate2", "onnx"] | None = None,
    out: str | None = None,
    quantization: Literal["float32", "int8"] = "float32",
    prefix: Prefix = None,
    source_language: SourceLanguage = None,
    target_language: TargetLanguage = None,
) -> None:
    """Write a model for a runtime that needs no PyTorch.

    Parameters
    ----------
    model
        A model folder, or a Hugging Face name or folder. The export remembers its prefix and its languages.
    format
        The runtime to write for. By default that is CTranslate2 for a Transformer or a pretrained model, and
        ONNX for the rest.
    out
        The folder to write; by default onnx/ or ctranslate2/ in the model's folder.
    quantization
        The type of the weights.
    """
    from seqlens.workflows.export import export as export_model

    loading = LoadFlags(prefix=prefix, device="cpu", source_language=source_language, target_language=target_language)
    folder = export_model(loading.load(model), format=format, out=out, quantization=quantization)
    print(f"Exported: {folder}")
