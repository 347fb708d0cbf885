"""The `tokens` table of the configuration."""

from typing import Annotated, Self

from pydantic import model_validator

from seqlens.core.registry import Registry, Settings
from seqlens.data.tokens.babi import StoryConfig
from seqlens.data.tokens.bpe import BPEConfig
from seqlens.data.tokens.labels import LabelsConfig
from seqlens.data.tokens.media import ImageConfig, VideoConfig
from seqlens.data.tokens.splitters import CharactersConfig, SplitterConfig, SymbolsConfig, WordsConfig

SPLITTERS = Registry[SplitterConfig](
    CharactersConfig, SymbolsConfig, WordsConfig, BPEConfig, LabelsConfig, StoryConfig, ImageConfig, VideoConfig
)


class TokensConfig(Settings):
    source: Annotated[SplitterConfig, SPLITTERS] = CharactersConfig()
    target: Annotated[SplitterConfig, SPLITTERS] = CharactersConfig()

    @model_validator(mode="after")
    def _kinds_suit_their_sides(self) -> Self:
        for side, splitter in self:
            if side not in splitter.sides:
                raise ValueError(f"{splitter.kind} can be the tokens of a {splitter.sides[0]}, but not of a {side}.")
        return self
