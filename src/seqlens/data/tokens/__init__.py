"""From text to token ids and back."""

from seqlens.data.tokens.config import SPLITTERS, TokensConfig
from seqlens.data.tokens.tokenizers import Tokenizer, Tokenizers

__all__ = ["SPLITTERS", "Tokenizer", "Tokenizers", "TokensConfig"]
