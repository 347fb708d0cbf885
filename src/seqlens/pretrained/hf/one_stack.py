"""What the predictors for decoders alone and for encoders alone have in common."""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from jaxtyping import Bool, Float
from torch import Tensor, nn

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError, Unreadable
from seqlens.core.examples import Example
from seqlens.core.hooks import NO_HOOKS, Hooks, Site
from seqlens.core.log import log
from seqlens.core.trace import ForcedScores
from seqlens.core.words import SPACE_MARK, Token
from seqlens.metrics.evaluation import perplexity_of
from seqlens.pretrained.base import check_length
from seqlens.pretrained.hf.base import Pretrained

_CACHED_TEXTS = 4096
_SAMPLED_TOKENS = 1000
_MAX_TRACED_TOKENS = 2048  # many models read more, but a trace grows with the square of the length
_NO_OUTPUT_LAYER = "This model has no layer that predicts tokens"


class OneStack(Pretrained):
    """A model of text alone. It may lack its output layer, as a classifier does, and can then only be traced.

    Args:
        model: The model with its output layer, or its bare stack.
        tokenizer: Its tokenizer.
        site: Whether it is an encoder or a decoder.
        stack: The part of the model whose output is its top states.
        max_tokens: The most tokens that it can read.
    """

    def __init__(self, model: Any, tokenizer: Any, site: Site, stack: nn.Module, max_tokens: int) -> None:
        super().__init__(model, tokenizer, {site: stack})
        self.sites = (site,)
        self.predicts_tokens = model.get_output_embeddings() is not None
        self._max_tokens = min(max_tokens, MAX_TOKENS, _MAX_TRACED_TOKENS)
        self._text_tokens = lru_cache(_CACHED_TEXTS)(self._read_text)

    def unknown(self, example: Example) -> list[str]:
        """Return the pieces of the text that the tokenizer has no token for."""
        try:
            tokens = self._text_tokens(example.source)
        except Unreadable:
            return []
        unknown = [token for token in tokens if token.id == self._unknown_id and not token.special]
        return [token.label.removeprefix(SPACE_MARK) for token in unknown]

    def sample_words(self) -> list[str]:
        size = self.tokenizer.vocab_size
        ids = random.Random(0).sample(range(size), min(size, _SAMPLED_TOKENS))
        with self._lock:
            pieces = self.tokenizer.batch_decode([[token_id] for token_id in ids], skip_special_tokens=True)
        return [piece.strip() for piece in pieces if piece.strip().isalpha()]

    def likelihood(self, examples: Sequence[Example], samples: int | None = None) -> dict[str, float]:
        if not self.predicts_tokens:
            log.warning("%s, so it has no perplexity.", _NO_OUTPUT_LAYER)
        log_probs = [value for batch in self.force(examples) for value in batch.log_probs[batch.scored].tolist()]
        if not log_probs:
            return {}
        return {"perplexity": perplexity_of(log_probs)}

    def force(self, examples: Sequence[Example], hooks: Hooks = NO_HOOKS) -> Iterator[ForcedScores]:
        if not self.predicts_tokens:
            return iter(())
        return super().force(examples, hooks)

    def token_log_probs(self, examples: Sequence[Example]) -> list[list[float] | None]:
        self._require_output_layer()
        return super().token_log_probs(examples)

    def _require_output_layer(self) -> None:
        if not self.predicts_tokens:
            raise SeqlensError(f"{_NO_OUTPUT_LAYER}, so it can only be traced and explained.")

    def _logits(
        self, inputs: dict[str, Any], wanted: Bool[Tensor, "batch target"] | None
    ) -> Float[Tensor, "wanted vocabulary"] | None:
        if wanted is None:
            (stack,) = self.stacks.values()
            stack(**inputs)
            return None
        self._require_output_layer()
        return super()._logits(inputs, wanted)

    def _read_text(self, text: str) -> list[Token]:
        with self._lock:
            tokens = self._tokenize_text(text)
        check_length(len(tokens), self._max_tokens, "text")
        if not tokens:
            raise Unreadable("its text has no tokens")
        return tokens
