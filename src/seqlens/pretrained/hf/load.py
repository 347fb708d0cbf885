"""Loading a model of transformers by its name or folder. Code that a repository ships is never run."""

from typing import Any

import torch
import transformers
from torch import nn

from seqlens.core import locks
from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import HookPoint, Hooks, LayerId
from seqlens.core.log import log
from seqlens.pretrained.hf.hooks import IMPLEMENTATION, hooked, register_attention_layers
from seqlens.pretrained.hf.quiet import no_progress_bars, quietly
from seqlens.pretrained.hf.seq2seq import Pretrained
from seqlens.pretrained.hf.text import TextToText
from seqlens.pretrained.hf.whisper import SpeechModel

# The supported families, by the `model_type` of config.json.
FAMILIES = {"t5": "T5", "bart": "BART", "marian": "Marian", "mbart": "mBART", "m2m_100": "M2M100", "whisper": "Whisper"}

_OPTIONAL_WEIGHTS = ("_bias", "embed_positions.weight")  # how the names end that a checkpoint may leave out
_MIN_ORDINARY_TOKENS = 4  # without its files, a tokenizer is made from little but the special tokens


def open_pretrained(
    name: str, device: torch.device, source_language: str | None = None, target_language: str | None = None
) -> Pretrained:
    """Load a model of one of the `FAMILIES`, in float32 and with its weights frozen.

    Args:
        name: A folder that `save_pretrained` wrote, or a name on the Hugging Face hub.
        device: Where the model runs.
        source_language: For Whisper and for models of many languages: the code of the language that it reads.
        target_language: The code of the language that it writes.
    """
    with locks.model_building, quietly(), no_progress_bars():
        model_type = _read_model_type(name)
        log.info("Loading %s.", name)
        model, tokenizer, feature_extractor = _load_parts(name, is_audio=model_type == "whisper")

    model = model.to(device).eval().requires_grad_(False)
    if device.type == "cpu":
        _lay_out_by_columns(model)
    layer_ids = register_attention_layers(model)
    _check_hooks_are_reached(model, layer_ids)

    if feature_extractor is None:
        return TextToText(model, tokenizer, source_language, target_language)
    return SpeechModel(model, tokenizer, feature_extractor, source_language, target_language)


def _read_model_type(name: str) -> str:
    try:
        config, _ = transformers.PreTrainedConfig.get_config_dict(name)
    except (OSError, ValueError) as error:
        raise SeqlensError(
            f"{name} is not a folder here, nor a model that Hugging Face gives out. Check the name and the network; "
            "a private model needs `hf auth login`."
        ) from error

    model_type = config.get("model_type")
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        *others, last = FAMILIES.values()
        raise SeqlensError(
            f"{name} is a model of type {model_type or 'unknown'}, which is not supported. The supported families are "
            f"{', '.join(others)} and {last}. For another PyTorch encoder-decoder, see `seqlens.wrap`."
        )
    return model_type


def _load_parts(name: str, is_audio: bool) -> tuple[Any, Any, Any]:
    """Return the model, its tokenizer and its feature extractor, which is None for a model that reads text."""
    auto_class = transformers.AutoModelForSpeechSeq2Seq if is_audio else transformers.AutoModelForSeq2SeqLM
    feature_extractor = None
    try:
        model, loading_info = auto_class.from_pretrained(
            name,
            attn_implementation=IMPLEMENTATION,
            dtype=torch.float32,
            output_loading_info=True,
            trust_remote_code=False,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if is_audio:
            feature_extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    except Exception as error:  # each file has a reader of its own, with errors of its own
        raise SeqlensError(
            f"{name} cannot be loaded: {_first_line(error)}. "
            "Save both its weights and its tokenizer with `save_pretrained`."
        ) from error

    missing = sorted(key for key in loading_info["missing_keys"] if not key.endswith(_OPTIONAL_WEIGHTS))
    if missing:
        raise SeqlensError(f"{name} lacks {len(missing)} weights, such as {missing[0]}. Give a whole encoder-decoder.")
    ordinary_tokens = tokenizer.get_vocab().keys() - tokenizer.all_special_tokens
    if len(ordinary_tokens) < _MIN_ORDINARY_TOKENS:
        raise SeqlensError(f"{name} has no tokenizer. Add it with `tokenizer.save_pretrained`.")
    return model, tokenizer, feature_extractor


def _first_line(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    if not lines:
        return type(error).__name__
    return lines[0].rstrip(".")


def _lay_out_by_columns(model: nn.Module) -> None:
    """Store the weights of linear layers column by column, which a CPU multiplies faster.

    An output layer that was tied to the embeddings gets its own copy.
    """
    for module in model.modules():
        if isinstance(module, nn.Linear):
            module.weight = nn.Parameter(module.weight.T.contiguous().T, requires_grad=False)


@torch.no_grad()
def _check_hooks_are_reached(model: Any, layer_ids: list[LayerId]) -> None:
    """Run the decoder on one token, and check that each of its attention layers calls the hooks.

    A version of transformers whose attention bypassed them would make every intervention look harmless.
    """
    reached = set()

    def record_layer(point: HookPoint, tensor: torch.Tensor) -> torch.Tensor:
        reached.add((point.site, point.layer))
        return tensor

    input_ids = torch.zeros(1, 1, dtype=torch.long, device=model.device)
    encoder_states = torch.zeros(1, 1, model.config.d_model, device=model.device)
    decoder = model.get_decoder()
    with hooked(model, Hooks(record_layer, names=["heads"])):
        decoder(input_ids=input_ids, encoder_hidden_states=encoder_states, use_cache=False)

    expected = {(site, layer) for site, layer in layer_ids if site != "encoder"}
    if not reached or reached != expected:
        raise SeqlensError(
            f"transformers {transformers.__version__} does not let seqlens into this model's attention. Upgrade both."
        )
