"""Speech whose word times are known, from the eSpeak NG library (Debian: libespeak-ng1)."""

import ctypes
import ctypes.util
import re
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from rapidfuzz.distance import Levenshtein

import seqlens
from benchmarks.errors import BenchmarkError
from seqlens.pretrained.hf.seq2seq import quietly
from seqlens.pretrained.hf.whisper import read_sound

_VOICES = [b"en-us", b"en-us+f3", b"en", b"en-us+m3", b"en+f2"]
_WORDS_A_MINUTE = [130, 150, 170]
_SILENCES = [0.0, 0.3, 0.6, 1.0]  # seconds before the first word
_SYNCHRONOUS, _RATE, _WORD_EVENT, _UTF8 = 2, 1, 1, 1  # from speak_lib.h


class _Event(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("type", "message", "character", "length", "milliseconds", "sample")),
        ("user_data", ctypes.c_void_p),
        ("id", ctypes.c_void_p),
    )


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event))


class Speaker:
    def __init__(self) -> None:
        if (name := ctypes.util.find_library("espeak-ng")) is None:
            raise BenchmarkError("The speech row needs eSpeak NG: apt-get install libespeak-ng1")
        self._library = ctypes.CDLL(name)
        self._rate = self._library.espeak_Initialize(_SYNCHRONOUS, 0, None, 0)
        self._callback = _Callback(self._receive)
        self._library.espeak_SetSynthCallback(self._callback)
        self._samples: list[int] = []
        self._starts: dict[int, float] = {}

    def speak(self, text: str, path: Path, variant: int) -> dict[int, float]:
        """Writes the sound, and gives the start in seconds of each word that eSpeak reports, by its number."""
        self._samples, self._starts = [], {}
        self._library.espeak_SetVoiceByName(_VOICES[variant % len(_VOICES)])
        self._library.espeak_SetParameter(_RATE, _WORDS_A_MINUTE[variant % len(_WORDS_A_MINUTE)], 0)
        self._library.espeak_Synth(text.encode(), len(text.encode()) + 1, 0, 1, 0, _UTF8, None, None)
        silence = _SILENCES[variant % len(_SILENCES)]
        padding = int(silence * self._rate), self._rate // 4
        soundfile.write(path, np.pad(np.array(self._samples, dtype=np.int16), padding), self._rate)
        words = enumerate(word.start() for word in re.finditer(r"\S+", text))
        return {number: silence + self._starts[start] for number, start in words if start in self._starts}

    def _receive(self, samples, count: int, events) -> int:
        self._samples += samples[:count] if count else []
        index = 0
        while (event := events[index]).type:
            if event.type == _WORD_EVENT:
                self._starts.setdefault(event.character - 1, event.milliseconds / 1000)
            index += 1
        return 0


def synthesise(texts: list[str], folder: Path) -> tuple[Path, list[dict[int, float]]]:
    """A table of sounds and their texts, and the starts of each one's words."""
    speaker = Speaker()
    starts = [speaker.speak(text, folder / f"{number}.wav", number) for number, text in enumerate(texts)]
    (folder / "clips.tsv").write_text("".join(f"{number}.wav\t{text}\n" for number, text in enumerate(texts)))
    return folder / "clips.tsv", starts


def word_time_errors(name: str, clips: Path, starts: list[dict[int, float]], *sets: list) -> list[torch.Tensor]:
    """For each set of heads, how far in seconds the times of transformers' own `generate` are from the true ones.

    Only words that were heard right count, and never a clip's first, since `generate` gives it no start.
    """
    processor = transformers.WhisperProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, attn_implementation="eager").eval()
    fused_encoder = transformers.WhisperModel.from_pretrained(name).get_encoder().eval()
    errors: list[list[float]] = [[] for _ in sets]
    for clip, true_starts in zip(seqlens.open_data(clips), starts, strict=True):
        samples = read_sound(str(clips.parent / clip.source), 16000, 30).numpy()
        inputs = processor(samples, sampling_rate=16000, return_tensors="pt", return_attention_mask=True)
        with torch.no_grad():
            heard = fused_encoder(inputs["input_features"])
        model.get_encoder().forward = lambda *_, heard=heard, **__: heard  # the same for every set of heads
        for heads, found in zip(sets, errors, strict=True):
            model.generation_config.alignment_heads = heads
            with quietly():
                output = model.generate(**inputs, language="en", return_token_timestamps=True, max_new_tokens=64)
            words, times = _words(processor.tokenizer, output["sequences"][0], output["token_timestamps"][0])
            for said, written, size in Levenshtein.editops(
                _plain(clip.target.split()), _plain(words)
            ).as_matching_blocks():
                matched = [(said + step, written + step) for step in range(size)]
                found += [
                    abs(times[ours] - true_starts[word]) for word, ours in matched if ours and word in true_starts
                ]
    return [torch.tensor(found) for found in errors]


def _words(tokenizer, ids: torch.Tensor, ends: torch.Tensor) -> tuple[list[str], list[float]]:
    """A token's timestamp is its end, so a word starts at that of the token before."""
    words, starts = [], []
    for token, start in zip(ids.tolist(), [0.0, *ends.tolist()], strict=False):
        text = tokenizer.decode([token], skip_special_tokens=True, clean_up_tokenization_spaces=False)
        if text.startswith(" "):
            words.append("")
            starts.append(start)
        if words:
            words[-1] += text
    return words, starts


def _plain(words: list[str]) -> list[str]:
    return [re.sub(r"\W", "", word.lower()) for word in words]
