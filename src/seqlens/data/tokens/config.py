"""The `tokens` table of the configuration."""

from typing import Annotated

from seqlens.core.registry import Registry, Settings
from seqlens.data.tokens.bpe import BPEConfig
from seqlens.data.tokens.splitters import CharactersConfig, SplitterConfig, SymbolsConfig, WordsConfig

SPLITTERS = Registry[SplitterConfig](CharactersConfig, SymbolsConfig, WordsConfig, BPEConfig)


class TokensConfig(Settings):
    source: Annotated[SplitterConfig, SPLITTERS] = CharactersConfig()
    target: Annotated[SplitterConfig, SPLITTERS] = CharactersConfig()
