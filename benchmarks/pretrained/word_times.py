"""How well a choice of Whisper's alignment heads times words, when the `generate` of transformers uses it."""

import re
from pathlib import Path

import torch
import transformers
from rapidfuzz.distance import Levenshtein

import seqlens
from benchmarks.pretrained.espeak import WordStarts
from seqlens.pretrained.hf.quiet import quietly
from seqlens.pretrained.hf.whisper import read_sound

_SAMPLE_RATE = 16_000
_WINDOW_SECONDS = 30
_MAX_TOKENS = 64


def word_time_errors(
    name: str, clips: Path, true_starts: list[WordStarts], head_sets: dict[str, list[list[int]]]
) -> dict[str, list[float]]:
    """Return, for each set of heads, how many seconds each word's start is from the true one.

    Args:
        name: The Whisper model.
        clips: A table of sound files and their texts.
        true_starts: The word starts of each clip.
        head_sets: Lists of [layer, head], by a label that the result keeps.
    """
    processor = transformers.WhisperProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, attn_implementation="eager").eval()
    fused_encoder = transformers.WhisperModel.from_pretrained(name).get_encoder().eval()
    errors: dict[str, list[float]] = {label: [] for label in head_sets}
    for clip, starts in zip(seqlens.open_data(clips), true_starts, strict=True):
        samples = read_sound(str(clips.parent / clip.source), _SAMPLE_RATE, _WINDOW_SECONDS).numpy()
        inputs = processor(samples, sampling_rate=_SAMPLE_RATE, return_tensors="pt", return_attention_mask=True)
        with torch.no_grad():
            encoded = fused_encoder(inputs["input_features"])
        model.get_encoder().forward = lambda *_, encoded=encoded, **__: encoded  # the same for every set of heads
        for label, heads in head_sets.items():
            model.generation_config.alignment_heads = heads
            with quietly():
                output = model.generate(
                    **inputs, language="en", return_token_timestamps=True, max_new_tokens=_MAX_TOKENS
                )
            words, times = _timed_words(processor.tokenizer, output["sequences"][0], output["token_timestamps"][0])
            errors[label] += _start_errors(clip.target.split(), starts, words, times)
    return errors


def _timed_words(tokenizer, ids: torch.Tensor, ends: torch.Tensor) -> tuple[list[str], list[float]]:
    """Join tokens into words, and return them with their starts. A token starts where the one before it ends."""
    words = []
    starts = []
    for token, start in zip(ids.tolist(), [0.0, *ends.tolist()], strict=False):
        text = tokenizer.decode([token], skip_special_tokens=True, clean_up_tokenization_spaces=False)
        if text.startswith(" "):
            words.append("")
            starts.append(start)
        if words:
            words[-1] += text
    return words, starts


def _start_errors(
    spoken: list[str], true_starts: WordStarts, transcribed: list[str], starts: list[float]
) -> list[float]:
    """Return the errors of the words that were heard right, but for the first, to which `generate` gives no start."""
    errors = []
    for block in Levenshtein.editops(_normalise(spoken), _normalise(transcribed)).as_matching_blocks():
        for offset in range(block.size):
            spoken_index = block.a + offset
            transcribed_index = block.b + offset
            if transcribed_index > 0 and spoken_index in true_starts:
                errors.append(abs(starts[transcribed_index] - true_starts[spoken_index]))
    return errors


def _normalise(words: list[str]) -> list[str]:
    return [re.sub(r"\W", "", word.lower()) for word in words]
