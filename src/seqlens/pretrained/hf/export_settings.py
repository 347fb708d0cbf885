"""Reading from a `TextToText` the settings with which an export reads and writes as it does."""

from typing import Any

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.examples import Example
from seqlens.pretrained.hf.languages import marian_token
from seqlens.pretrained.hf.text import TextToText
from seqlens.runtime.converted_settings import SearchSettings, TokenSettings

# The generation settings that change outputs and that CTranslate2 lacks, with the value at which each does nothing.
_NOT_IN_CTRANSLATE2 = {
    "begin_suppress_tokens": [],
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None,
    "guidance_scale": 1,
    "sequence_bias": [],
    "watermarking_config": None,
}


def settings_left_out(predictor: TextToText) -> list[str]:
    """Return the names of the model's generation settings that an export could not follow."""
    config = predictor.model.generation_config
    return [name for name, idle in _NOT_IN_CTRANSLATE2.items() if getattr(config, name, None) not in (None, idle)]


def token_settings(predictor: TextToText) -> TokenSettings:
    tokenizer = predictor.tokenizer
    *lead, _ = predictor.target_tokens(Example("", "")).outputs
    return TokenSettings(
        tokenizer_class=type(tokenizer).__name__,
        source_language=getattr(tokenizer, "src_lang", None),
        target_language=getattr(tokenizer, "tgt_lang", None),
        language_token=marian_token(tokenizer),
        target_lead=[token.id for token in lead],
        end_ids=predictor.end_ids,
        special_ids=sorted(predictor.special_ids),
        max_tokens=predictor.max_tokens,
    )


def search_settings(predictor: TextToText) -> SearchSettings:
    config = predictor.model.generation_config
    opening = predictor.generation_settings()
    first_ids = [] if opening["forced_bos_token_id"] is None else [opening["forced_bos_token_id"]]
    given = first_ids[: predictor.forced_steps]
    min_new_tokens = config.min_new_tokens
    if min_new_tokens is None:
        min_new_tokens = (config.min_length or 0) - 1  # which counts the start token too

    # The limit grows evenly with the source up to a ceiling, so three lengths tell all of it.
    limits = [predictor.output_limit(length, 1 + len(given)).tokens for length in (0, 1, MAX_TOKENS)]
    for_none, for_one, for_most = limits
    return SearchSettings(
        start_id=opening["decoder_start_token_id"],
        given=given,
        forced=first_ids[len(given) :],
        beam=predictor.beam,
        length_penalty=predictor.length_penalty,
        stops_early=config.early_stopping is True,
        no_repeat=config.no_repeat_ngram_size or 0,
        repetition_penalty=config.repetition_penalty or 1.0,
        suppressed=_suppressed(config, predictor.end_ids),
        min_length=max(0, min_new_tokens - len(given)),
        max_ratio=for_one - for_none,
        max_extra=for_none,
        max_length=for_most,
    )


def _suppressed(config: Any, end_ids: list[int]) -> list[list[int]]:
    endings = [[token_id] for token_id in end_ids]  # which transformers never takes for bad words
    bad_words = [list(ids) for ids in config.bad_words_ids or [] if list(ids) not in endings]
    return [*bad_words, *([token_id] for token_id in config.suppress_tokens or [])]
