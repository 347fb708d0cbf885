"""From text to token ids and back."""

from seqlens.data.tokens.config import SEGMENTERS, TokensConfig
from seqlens.data.tokens.tokenizers import Tokenizer, Tokenizers

__all__ = ["SEGMENTERS", "Tokenizer", "Tokenizers", "TokensConfig"]
