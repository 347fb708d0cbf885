"""A model of transformers, by name or folder. Nothing that a repository ships is ever run."""

from typing import Any

import torch
import transformers
from torch import nn

from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import HookPoint, Hooks, LayerId
from seqlens.core.log import log
from seqlens.pretrained.hf.hooks import IMPLEMENTATION, find_attention, hooked
from seqlens.pretrained.hf.seq2seq import Pretrained, quietly
from seqlens.pretrained.hf.text import TextToText
from seqlens.pretrained.hf.whisper import SpeechModel

# By the `model_type` of config.json.
FAMILIES = {"t5": "T5", "bart": "BART", "marian": "Marian", "mbart": "mBART", "m2m_100": "M2M100", "whisper": "Whisper"}


def open_pretrained(
    name: str, device: torch.device, source_language: str | None = None, target_language: str | None = None
) -> Pretrained:
    with quietly():
        family = _family(name)
        log.info("Loading %s.", name)
        model, tokenizer, extractor = _parts(name, family)
    model = model.to(device).eval().requires_grad_(False)
    if device.type == "cpu":
        _lay_out_by_columns(model)
    _check_probe(model, find_attention(model))
    if extractor is None:
        return TextToText(model, tokenizer, source_language, target_language)
    return SpeechModel(model, tokenizer, extractor, source_language, target_language)


def _family(name: str) -> str:
    try:
        config, _ = transformers.PreTrainedConfig.get_config_dict(name)
    except (OSError, ValueError) as error:
        raise SeqlensError(
            f"{name} is not a folder here, nor a model that Hugging Face gives out. Check the name and the network; "
            "a private model needs `hf auth login`."
        ) from error
    if not isinstance(kind := config.get("model_type"), str) or kind not in FAMILIES:
        *others, last = FAMILIES.values()
        raise SeqlensError(
            f"{name} is a model of type {kind or 'unknown'}, which is not supported. The supported families are "
            f"{', '.join(others)} and {last}. For another PyTorch encoder-decoder, see `seqlens.wrap`."
        )
    return kind


def _parts(name: str, family: str) -> tuple[Any, Any, Any]:
    safely, is_audio = {"trust_remote_code": False}, family == "whisper"
    kind = transformers.AutoModelForSpeechSeq2Seq if is_audio else transformers.AutoModelForSeq2SeqLM
    try:
        model, found = kind.from_pretrained(
            name, attn_implementation=IMPLEMENTATION, dtype=torch.float32, output_loading_info=True, **safely
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **safely)
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(name) if is_audio else None
    except Exception as error:  # each file has a reader of its own, with errors of its own
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise SeqlensError(
            f"{name} cannot be loaded: {reason}. Save both its weights and its tokenizer with `save_pretrained`."
        ) from error
    if missing := sorted(key for key in found["missing_keys"] if not key.endswith(("_bias", "embed_positions.weight"))):
        raise SeqlensError(f"{name} lacks {len(missing)} weights, such as {missing[0]}. Give a whole encoder-decoder.")
    # Without its files, a tokenizer is made from nothing but the special tokens.
    if len(tokenizer.get_vocab().keys() - tokenizer.all_special_tokens) < 4:
        raise SeqlensError(f"{name} has no tokenizer. Add it with `tokenizer.save_pretrained`.")
    return model, tokenizer, extractor


def _lay_out_by_columns(model: nn.Module) -> None:
    """A CPU multiplies faster by such weights. An output layer that was tied to the embeddings gets its own copy."""
    for module in model.modules():
        if isinstance(module, nn.Linear):
            module.weight = nn.Parameter(module.weight.T.contiguous().T, requires_grad=False)


@torch.no_grad()
def _check_probe(model: Any, places: list[LayerId]) -> None:
    """A version of transformers whose attention bypassed the probe would make every intervention look harmless."""
    reached = set()

    def note(point: HookPoint, tensor: torch.Tensor) -> torch.Tensor:
        reached.add((point.site, point.layer))
        return tensor

    states = torch.zeros(1, 1, model.config.d_model, device=model.device)
    with hooked(model, Hooks(note, names=["heads"])):
        model.get_decoder()(input_ids=states[..., 0].long(), encoder_hidden_states=states, use_cache=False)
    if not reached or reached != {place for place in places if place[0] != "encoder"}:
        raise SeqlensError(
            f"transformers {transformers.__version__} does not let seqlens into this model's attention. Upgrade both."
        )
