"""From text to token ids and back. Nothing here imports torch.

A `Segmenter` cuts text into tokens: see segmenters.py, spaced.py, bpe.py, babi.py and media.py. A `Tokenizer` is a
segmenter with a vocabulary, and `Tokenizers` holds those of a model's source and target. Their settings are in kinds.py
and config.py, which only training needs.
"""

from seqlens.data.tokens.tokenizer import Tokenizer
from seqlens.data.tokens.tokenizers import Tokenizers

__all__ = ["Tokenizer", "Tokenizers"]
