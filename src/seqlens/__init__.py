"""seqlens trains encoder-decoder models and shows how they attend. The names here are its public Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqlens.analysis.decomposition.arrays import decompose
    from seqlens.core.errors import SeqlensError
    from seqlens.data.readers import ReadOptions, open_data
    from seqlens.exporters.ctranslate2_folder import ExportedModel
    from seqlens.pretrained.wrapped import Vocabulary
    from seqlens.reproduction.main import reproduce
    from seqlens.workflows.align.aligning import Alignment, align
    from seqlens.workflows.compare.comparing import compare
    from seqlens.workflows.compare.comparison import Comparison
    from seqlens.workflows.demo import demo
    from seqlens.workflows.downloading import download
    from seqlens.workflows.embedding import Embedding, embed
    from seqlens.workflows.explain.explaining import explain
    from seqlens.workflows.explain.explanation import Explanation
    from seqlens.workflows.exporting import export
    from seqlens.workflows.foreign import wrap
    from seqlens.workflows.loading import load
    from seqlens.workflows.model import Model
    from seqlens.workflows.tasks import task
    from seqlens.workflows.train.training import train

# Imported on first use, so that `seqlens --help` does not wait for torch.
_HOMES = {
    "Alignment": "workflows.align.aligning",
    "Comparison": "workflows.compare.comparison",
    "Embedding": "workflows.embedding",
    "Explanation": "workflows.explain.explanation",
    "ExportedModel": "exporters.ctranslate2_folder",
    "Model": "workflows.model",
    "ReadOptions": "data.readers",
    "SeqlensError": "core.errors",
    "Vocabulary": "pretrained.wrapped",
    "align": "workflows.align.aligning",
    "compare": "workflows.compare.comparing",
    "decompose": "analysis.decomposition.arrays",
    "demo": "workflows.demo",
    "download": "workflows.downloading",
    "embed": "workflows.embedding",
    "explain": "workflows.explain.explaining",
    "export": "workflows.exporting",
    "load": "workflows.loading",
    "open_data": "data.readers",
    "reproduce": "reproduction.main",
    "task": "workflows.tasks",
    "train": "workflows.train.training",
    "wrap": "workflows.foreign",
}
__all__ = [
    "Alignment",
    "Comparison",
    "Embedding",
    "Explanation",
    "ExportedModel",
    "Model",
    "ReadOptions",
    "SeqlensError",
    "Vocabulary",
    "align",
    "compare",
    "decompose",
    "demo",
    "download",
    "embed",
    "explain",
    "export",
    "load",
    "open_data",
    "reproduce",
    "task",
    "train",
    "wrap",
]


def __getattr__(name: str) -> Any:
    if name == "presets":
        return import_module("seqlens.presets")
    if name not in _HOMES:
        raise AttributeError(f"module 'seqlens' has no attribute {name!r}")
    return getattr(import_module(f"seqlens.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
