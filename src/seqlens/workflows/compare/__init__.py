"""`seqlens.compare`: several models on one test set. It uses a model only through the protocols of a predictor."""

from seqlens.workflows.compare.comparison import Comparison
from seqlens.workflows.compare.main import compare

__all__ = ["Comparison", "compare"]
