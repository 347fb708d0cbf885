"""Attention = score × weighting × heads."""

from seqlens.nn.attention.heads import Attention, AttentionConfig, Source
from seqlens.nn.attention.parts import Lookup, Score, ScoreConfig, Weighting, WeightingConfig
from seqlens.nn.attention.scores import SCORES
from seqlens.nn.attention.weightings import WEIGHTINGS

__all__ = [
    "SCORES",
    "WEIGHTINGS",
    "Attention",
    "AttentionConfig",
    "Lookup",
    "Score",
    "ScoreConfig",
    "Source",
    "Weighting",
    "WeightingConfig",
]
