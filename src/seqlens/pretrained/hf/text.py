"""The predictor for pretrained encoder-decoders that read text, such as T5, BART, Marian and NLLB."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar, final

from torch import Tensor

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import Unreadable
from seqlens.core.examples import Example
from seqlens.core.log import log
from seqlens.core.words import SPACE_MARK, Token
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import Target, check_length
from seqlens.pretrained.hf.languages import how_to_choose, language_ids, marian_codes, marian_token, set_languages
from seqlens.pretrained.hf.limits import Limit, default_limit, position_limit
from seqlens.pretrained.hf.quiet import quietly
from seqlens.pretrained.hf.seq2seq import EncoderDecoder

# An output has at most _LENGTH_RATIO × the source's tokens + _SPARE_TOKENS, unless the model sets `max_new_tokens`.
_LENGTH_RATIO = 3
_SPARE_TOKENS = 32

_CACHED_TEXTS = 4096
_OLD_DEFAULT_MAX_LENGTH = 20  # older versions of transformers wrote it into folders, so it is nobody's choice
_MAX_RELATIVE_POSITIONS = 2048  # T5's positions have no end, but a trace grows with the square of the length

Item = TypeVar("Item")  # a token, or its id


@final
class TextToText(EncoderDecoder):
    """A model of transformers that reads text and writes text. The languages are only for those that know many.

    They are written into the tokenizer and the model's generation config, so that both are saved with them.
    """

    def __init__(self, model: Any, tokenizer: Any, source_language: str | None, target_language: str | None) -> None:
        super().__init__(model, tokenizer)
        positions = getattr(model.config, "max_position_embeddings", _MAX_RELATIVE_POSITIONS)
        self.max_tokens = min(positions, MAX_TOKENS)
        self._cached_tokens = lru_cache(_CACHED_TEXTS)(self._tokenize)

        set_languages(tokenizer, model.generation_config, source_language, target_language)
        self._language_ids = language_ids(tokenizer)
        self.special_ids.update(self._language_ids.values())
        self._marian_codes = marian_codes(tokenizer)
        self._has_asked_for_language = False

        self._start, self._language = self._read_opening()
        model.generation_config.update(**self.generation_settings())
        self.forced_steps = int(model.generation_config.forced_bos_token_id in self.special_ids)

    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The codes of the languages that the model reads and writes, where it has a choice."""
        if self._language_ids:
            return self.tokenizer.src_lang, self.tokenizer.tgt_lang
        return None, marian_token(self.tokenizer)

    def set_beam(self, beam: int) -> None:
        """Make this the default beam, here and in the generation config."""
        self.beam = beam
        self.model.generation_config.num_beams = beam

    def generation_settings(self) -> dict[str, Any]:
        """Return the keys of a generation config with which the library's `generate` starts an output as we do.

        A key whose value is None must be unset. Marian reads its target language in the source, so no key gives that.
        """
        forced_id = self.model.generation_config.forced_bos_token_id  # BART's <s>
        if self._language is not None:
            forced_id = self._language.id
        elif self._language_ids:
            forced_id = None  # the start token says the language already
        return {"decoder_start_token_id": self._start.id, "forced_bos_token_id": forced_id}

    def source_tokens(self, source: str) -> list[Token]:
        return self._cached_tokens(source, "source")

    def target_tokens(self, example: Example) -> Target:
        outputs = self._cached_tokens(example.target or "", "target")
        return Target(self._start, self._as_decoded(outputs, outputs[-1].id, self._language))

    def pair_ids(self, examples: Sequence[Example]) -> list[tuple[list[int], list[int]]]:
        """Return the ids of `source_tokens` and `target_tokens`, far more quickly and whatever their length."""
        with self._lock, quietly():
            sources = self.tokenizer([example.source for example in examples])["input_ids"]
            targets = self.tokenizer(text_target=[example.target or "" for example in examples])["input_ids"]
            openings = [self._marian_opening(example.source) for example in examples]
        language_id = None if self._language is None else self._language.id
        pairs = []
        for opening, source, target in zip(openings, sources, targets, strict=True):
            outputs = self._as_decoded(target, target[-1], language_id)
            pairs.append(([token.id for token in opening] + source, outputs))
        return pairs

    def unknown(self, example: Example) -> list[str]:
        """Return the pieces of text, on either side, that the tokenizer has no token for."""
        try:
            tokens = [*self.source_tokens(example.source), *self.target_tokens(example).outputs]
        except Unreadable:
            return []
        return [token.label.removeprefix(SPACE_MARK) for token in tokens if token.id == self._unknown_id]

    def encoder_inputs(self, batch: TokenBatch) -> dict[str, Tensor]:
        return {"input_ids": batch.source.ids, "attention_mask": batch.source.mask.long()}

    def output_limit(self, source_length: int, given_steps: int) -> Limit:
        generation_config = self.model.generation_config
        ceiling = position_limit(self.max_tokens - given_steps - 1, self.max_tokens)  # less the end token
        if generation_config.max_new_tokens:
            return min(ceiling, self._configured_limit("max_new_tokens"))

        # Most published models have a `max_length` of hundreds, which would let a short text loop for that long.
        if generation_config.max_length and generation_config.max_length != _OLD_DEFAULT_MAX_LENGTH:
            ceiling = min(ceiling, self._configured_limit("max_length"))
        spare = _SPARE_TOKENS + (generation_config.min_new_tokens or generation_config.min_length or 0)
        rule = f"{_LENGTH_RATIO} times the source's tokens plus {spare}"
        return min(ceiling, default_limit(_LENGTH_RATIO * source_length + spare, rule))

    def given_steps(self, batch: TokenBatch) -> int:
        """Count the start token, and the special token that is forced after it."""
        return 1 + self.forced_steps

    def _as_decoded(self, target: list[Item], last_id: int, language: Item | None) -> list[Item]:
        """Where the tokenizer has put a target's language last, move it to where the decoder reads it."""
        if not self._language_ids or last_id in self.end_ids:
            return target
        if language is None:
            return target[:-1]
        return [language, *target[:-1]]

    def _read_opening(self) -> tuple[Token, Token | None]:
        """Return the decoder's start token, and the language token if one follows it."""
        if not self._language_ids:
            return self._special_token(self._read_start_id()), None
        language = self._special_token(self._language_ids[self.tokenizer.tgt_lang])
        if self.model.config.model_type != "mbart":
            return self._special_token(self._read_start_id()), language

        # mBART learns to start from a target's last token: the language with 25 languages, and the end with 50.
        last = self._cached_tokens("", "target")[-1]
        if last.id == language.id:
            return language, None
        return last, language

    def _read_start_id(self) -> int:
        for config in (self.model.generation_config, self.model.config):
            start_id = getattr(config, "decoder_start_token_id", None)
            if start_id is not None:
                return start_id
        return self.end_ids[0]

    def _tokenize(self, text: str, side: str) -> list[Token]:
        with self._lock, quietly():
            tokens = self._tokenize_text(text, is_target=side == "target")
            if side == "source":
                tokens = self._marian_opening(text) + tokens
        check_length(len(tokens), self.max_tokens, side)
        if not tokens:
            raise Unreadable(f"its {side} has no tokens")
        return tokens

    def _marian_opening(self, source: str) -> list[Token]:
        """Return the target language's token that goes before a source, unless the source names a language itself."""
        if not self._marian_codes:
            return []
        own_token, _ = self.tokenizer.remove_language_code(source)
        if own_token:
            return []
        chosen = marian_token(self.tokenizer)
        if chosen is not None:
            return [Token(self.tokenizer.convert_tokens_to_ids(chosen), chosen, special=True)]

        if len(self._marian_codes) > 1 and not self._has_asked_for_language:
            self._has_asked_for_language = True
            log.warning("This model writes many languages, and is left to guess. %s", how_to_choose(self._marian_codes))
        return []
