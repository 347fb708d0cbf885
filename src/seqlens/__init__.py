"""seqlens trains encoder-decoder models and shows how they attend. The names here are its public Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqlens.analysis.decomposition.arrays import decompose
    from seqlens.core.errors import SeqlensError
    from seqlens.data.readers import ReadOptions, open_data
    from seqlens.pretrained.wrapped import Vocabulary
    from seqlens.reproduction.main import reproduce
    from seqlens.runtime.model import ExportedModel
    from seqlens.serving.main import serve
    from seqlens.workflows.align import Alignment, align
    from seqlens.workflows.audit import Audit, audit
    from seqlens.workflows.clean import clean
    from seqlens.workflows.compare import Comparison, compare
    from seqlens.workflows.demo import demo
    from seqlens.workflows.download import download
    from seqlens.workflows.embed import Embedding, embed
    from seqlens.workflows.explain.explanation import Explanation
    from seqlens.workflows.explain.main import explain
    from seqlens.workflows.export import export
    from seqlens.workflows.load import load
    from seqlens.workflows.model import Model
    from seqlens.workflows.research.components import Components
    from seqlens.workflows.research.diff import Difference, diff
    from seqlens.workflows.research.patch import patch
    from seqlens.workflows.tasks import task
    from seqlens.workflows.train.main import train
    from seqlens.workflows.why import Diagnosis, why
    from seqlens.workflows.wrap import wrap

# The module of each public name. It is imported on first use, so that `seqlens --help` does not wait for torch.
_MODULES = {
    "Alignment": "workflows.align",
    "Audit": "workflows.audit",
    "Comparison": "workflows.compare",
    "Components": "workflows.research.components",
    "Diagnosis": "workflows.why",
    "Difference": "workflows.research.diff",
    "Embedding": "workflows.embed",
    "Explanation": "workflows.explain.explanation",
    "ExportedModel": "runtime.model",
    "Model": "workflows.model",
    "ReadOptions": "data.readers",
    "SeqlensError": "core.errors",
    "Vocabulary": "pretrained.wrapped",
    "align": "workflows.align",
    "audit": "workflows.audit",
    "clean": "workflows.clean",
    "compare": "workflows.compare",
    "decompose": "analysis.decomposition.arrays",
    "demo": "workflows.demo",
    "diff": "workflows.research.diff",
    "download": "workflows.download",
    "embed": "workflows.embed",
    "explain": "workflows.explain.main",
    "export": "workflows.export",
    "load": "workflows.load",
    "open_data": "data.readers",
    "patch": "workflows.research.patch",
    "reproduce": "reproduction.main",
    "serve": "serving.main",
    "task": "workflows.tasks",
    "train": "workflows.train.main",
    "why": "workflows.why",
    "wrap": "workflows.wrap",
}
__all__ = [
    "Alignment",
    "Audit",
    "Comparison",
    "Components",
    "Diagnosis",
    "Difference",
    "Embedding",
    "Explanation",
    "ExportedModel",
    "Model",
    "ReadOptions",
    "SeqlensError",
    "Vocabulary",
    "align",
    "audit",
    "clean",
    "compare",
    "decompose",
    "demo",
    "diff",
    "download",
    "embed",
    "explain",
    "export",
    "load",
    "open_data",
    "patch",
    "reproduce",
    "serve",
    "task",
    "train",
    "why",
    "wrap",
]


def __getattr__(name: str) -> Any:
    if name == "presets":
        return import_module("seqlens.presets")
    if name not in _MODULES:
        raise AttributeError(f"module 'seqlens' has no attribute {name!r}")
    try:
        return getattr(import_module(f"seqlens.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        import_module("seqlens.core.errors").note_if_only_runtime(error)
        raise


def __dir__() -> list[str]:
    return __all__
