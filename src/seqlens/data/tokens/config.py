"""The `tokens` table of the configuration, and the registry of the kinds of tokens."""

from typing import Annotated, Self

from pydantic import model_validator

from seqlens.core.registry import Registry, Settings
from seqlens.data.tokens.babi import StoryConfig
from seqlens.data.tokens.kinds import (
    BPEConfig,
    CharactersConfig,
    LabelsConfig,
    SegmenterConfig,
    SymbolsConfig,
    WordsConfig,
)
from seqlens.data.tokens.media import ImageConfig, VideoConfig

SEGMENTERS = Registry[SegmenterConfig](
    CharactersConfig, SymbolsConfig, WordsConfig, BPEConfig, LabelsConfig, StoryConfig, ImageConfig, VideoConfig
)


class TokensConfig(Settings):
    """How the source and the target are cut into tokens."""

    source: Annotated[SegmenterConfig, SEGMENTERS] = CharactersConfig()
    target: Annotated[SegmenterConfig, SEGMENTERS] = CharactersConfig()

    @model_validator(mode="after")
    def _check_sides(self) -> Self:
        for side, segmenter in self:
            if side not in segmenter.sides:
                raise ValueError(f"{segmenter.kind} can be the tokens of a {segmenter.sides[0]}, but not of a {side}.")
        return self
