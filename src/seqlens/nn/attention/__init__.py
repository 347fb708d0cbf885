"""Attention, assembled from a score, a weighting and a number of heads.

A `Score` gives a logit for each query and key, and a `Weighting` turns the logits into weights. `Attention` puts any
two of them together, with projections and heads. `SCORES` and `WEIGHTINGS` list the kinds.
"""

from seqlens.nn.attention.attention import Attention, KeyValues
from seqlens.nn.attention.base import AttentionInputs, Score, ScoreConfig, Weighting, WeightingConfig
from seqlens.nn.attention.config import AttentionConfig
from seqlens.nn.attention.hops import Hops, build_attention
from seqlens.nn.attention.scores import SCORES
from seqlens.nn.attention.weightings import WEIGHTINGS

__all__ = [
    "SCORES",
    "WEIGHTINGS",
    "Attention",
    "AttentionConfig",
    "AttentionInputs",
    "Hops",
    "KeyValues",
    "Score",
    "ScoreConfig",
    "Weighting",
    "WeightingConfig",
    "build_attention",
]
