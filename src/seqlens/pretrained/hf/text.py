"""Pretrained models that read text: T5, BART, Marian, mBART and M2M100."""

import re
from functools import lru_cache
from typing import Any, final

from torch import Tensor

from seqlens.analysis.subwords import SPACE_MARK
from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError, Unreadable, suggest
from seqlens.core.examples import Example
from seqlens.core.trace import Token
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import Target, check_length
from seqlens.pretrained.hf.seq2seq import Pretrained
from seqlens.pretrained.hf.tokens import tokenise

_CACHED_TEXTS = 4096
_LENGTH_RATIO, _SPARE_TOKENS = 3, 32  # an output's limit, where the model's settings give no lower one
_DEFAULT_MAX_LENGTH = 20  # of older versions of transformers, which wrote it into folders
_LONGEST_RELATIVE = 2048  # T5's positions have no end, but a trace grows with the square of the length


@final
class TextToText(Pretrained):
    def __init__(self, model: Any, tokenizer: Any, source_language: str | None, target_language: str | None) -> None:
        super().__init__(model, tokenizer)
        self._longest = min(getattr(model.config, "max_position_embeddings", _LONGEST_RELATIVE), MAX_TOKENS)
        self._has_languages = _set_languages(tokenizer, source_language, target_language)
        self._tokens = lru_cache(_CACHED_TEXTS)(self._tokenise)

    def source_tokens(self, source: str) -> list[Token]:
        return self._tokens(source, "source")

    def target_tokens(self, example: Example) -> Target:
        outputs = self._tokens(example.target or "", "target")
        if outputs[-1].id not in self.ends and outputs[-1].special:
            return Target(outputs[-1], outputs[:-1])  # mBART puts the language last, and starts from it
        start = self.model.generation_config.decoder_start_token_id
        start = self.model.config.decoder_start_token_id if start is None else start
        return Target(self.marker(self.ends[0] if start is None else start), outputs)

    def unknown(self, example: Example) -> list[str]:
        try:
            tokens = [*self.source_tokens(example.source), *self.target_tokens(example).outputs]
        except Unreadable:
            return []
        return [token.label.removeprefix(SPACE_MARK) for token in tokens if token.id == self.tokenizer.unk_token_id]

    def encoder_inputs(self, pairs: TokenBatch) -> dict[str, Tensor]:
        return {"input_ids": pairs.source.ids, "attention_mask": pairs.source.mask.long()}

    def longest_outputs(self, pairs: TokenBatch) -> Tensor:
        settings, room = self.model.generation_config, self._longest - self.given_steps(pairs) - 1
        if stated := settings.max_new_tokens or (settings.max_length != _DEFAULT_MAX_LENGTH and settings.max_length):
            room = min(room, stated)
        limits = _LENGTH_RATIO * pairs.source.mask.sum(1) + _SPARE_TOKENS + (settings.min_length or 0)
        return limits.clamp(max=room)

    def given_steps(self, pairs: TokenBatch) -> int:
        """The start token, and the language if that comes next."""
        first = int(pairs.outputs.ids[0, 0])
        return 2 if self._has_languages and first in self._special and first not in self.ends else 1

    def _tokenise(self, text: str, side: str) -> list[Token]:
        tokens = tokenise(self.tokenizer, text, side == "target")
        check_length(len(tokens), self._longest, side)
        if not tokens:
            raise Unreadable(f"its {side} has no tokens")
        return [self.marker(token.id) if token.id in self._special else token for token in tokens]


def _set_languages(tokenizer: Any, source: str | None, target: str | None) -> bool:
    """Whether the model is told its languages by tokens."""
    if not hasattr(tokenizer, "src_lang"):
        if source or target:
            raise SeqlensError("This model has no language tokens. Leave --source-language and --target-language out.")
        return False
    codes = list(getattr(tokenizer, "lang_code_to_id", None) or tokenizer.all_special_tokens)
    codes = [code for code in codes if re.fullmatch(r"\w+", code)]
    source, target = source or tokenizer.src_lang, target or tokenizer.tgt_lang
    if target is None:
        raise SeqlensError(
            "This model writes many languages. Say which with --target-language, and that of the sources with "
            f"--source-language. Its codes include {', '.join(codes[:6])}."
        )
    for flag, code in (("--source-language", source), ("--target-language", target)):
        if code not in codes:
            raise SeqlensError(f"{flag} {code} is not a language of this model. {suggest(code, codes)}")
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    return True
