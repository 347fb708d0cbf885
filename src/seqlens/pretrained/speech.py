"""Whisper. A source is the path of an audio file."""

import math
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, final

import torch
from jaxtyping import Float
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from seqlens.core.errors import SeqlensError, suggest
from seqlens.core.examples import Example
from seqlens.core.predictor import Units
from seqlens.core.trace import Token, Tokens
from seqlens.inference.traceable import Pairs
from seqlens.pretrained.foreign import Target, check_length
from seqlens.pretrained.sound import read_sound, sound_classes
from seqlens.pretrained.tokenising import tokenise
from seqlens.pretrained.transformer import Pretrained

_SPECTRA_A_FRAME = 2  # the encoder's convolution has this stride
_CACHED_CLIPS, _CACHED_SPECTRA = 4096, 64
_TOKENS_A_SECOND, _SPARE_TOKENS = 20, 32


@final
class SpeechModel(Pretrained):
    source_units: Units = "files"
    max_rows = 4

    def __init__(self, model: Any, tokenizer: Any, extractor: Any, spoken: str | None, written: str | None) -> None:
        super().__init__(model, tokenizer)
        self._extractor, settings = extractor, model.generation_config
        self.frame_seconds: float = _SPECTRA_A_FRAME * extractor.hop_length / extractor.sampling_rate
        self._languages = {
            name.strip("<|>"): token for name, token in (getattr(settings, "lang_to_id", None) or {}).items()
        }
        if spoken is not None and spoken not in (known := list(self._languages) or ["en"]):
            raise SeqlensError(f"--source-language {spoken} is not a language of this model. {suggest(spoken, known)}")
        if written not in (None, spoken, "en"):
            raise SeqlensError(
                "Whisper writes the language that it hears, or English. Use --target-language en, or none."
            )
        self._spoken, self._task = spoken, "transcribe" if written in (None, spoken) else "translate"
        self._spectra = lru_cache(_CACHED_SPECTRA)(self._read)
        self._classes = lru_cache(_CACHED_CLIPS)(self._classify)
        self._language = lru_cache(_CACHED_CLIPS)(self._detect_language)
        self._frame = lru_cache(None)(self._frame_token)  # shared between clips, to save memory
        self._versions: dict[str, tuple[int, int]] = {}

    def source_tokens(self, source: str) -> list[Token]:
        self._forget_if_changed(source)
        return [self._frame(frame, sound) for frame, sound in enumerate(self._classes(source))]

    def target_tokens(self, example: Example) -> Target:
        settings, prompt = self.model.generation_config, []
        if self._languages:
            language = self._languages[self._spoken] if self._spoken else self._language(example.source)
            prompt = [language, settings.task_to_id[self._task]]
        prompt.append(self.tokenizer.convert_tokens_to_ids("<|notimestamps|>"))
        # Whisper learned its transcripts with a space in front.
        text = tokenise(self.tokenizer, f" {example.target}", False, markers=False) if example.target else []
        outputs = [*map(self.marker, prompt), *text, self.marker(self.ends[0])]
        check_length(len(outputs), self.model.config.max_target_positions, "target")
        return Target(self.marker(self.model.config.decoder_start_token_id), outputs, len(prompt))

    def encoder_inputs(self, pairs: Pairs) -> dict[str, Tensor]:
        return {"input_features": torch.stack([self._spectra(path)[0] for path in pairs.extra])}

    def longest_outputs(self, pairs: Pairs) -> Tensor:
        limits = (pairs.source.mask.sum(1) * self.frame_seconds * _TOKENS_A_SECOND).long() + _SPARE_TOKENS
        return limits.clamp(max=self.model.config.max_target_positions - self.given_steps(pairs) - 1)

    def given_steps(self, pairs: Pairs) -> int:
        return 1 + int(pairs.scored[0].int().argmax())

    def _forget_if_changed(self, path: str) -> None:
        """The caches know a sound by its path, and a recorder may write to one path again and again."""
        with suppress(OSError, ValueError):  # reading the file will say what is wrong
            status = Path(path).stat()
            if self._versions.setdefault(path, version := (status.st_mtime_ns, status.st_size)) != version:
                self._versions[path] = version
                self._encoded.pop(path, None)
                for cached in (self._spectra, self._classes, self._language):
                    cached.cache_clear()

    def _frame_token(self, frame: int, sound: int) -> Token:
        return Token(sound, f"{frame * self.frame_seconds:.2f} s")

    def _read(self, path: str) -> tuple[Float[Tensor, "band time"], int]:
        """The log-mel spectra, padded as the model needs them, and how many frames are real."""
        extractor = self._extractor
        samples = read_sound(path, extractor.sampling_rate, extractor.chunk_length)
        spectra = extractor(samples.numpy(), sampling_rate=extractor.sampling_rate, return_tensors="pt")
        return spectra["input_features"][0], math.ceil(len(samples) / (_SPECTRA_A_FRAME * extractor.hop_length))

    def _classify(self, path: str) -> bytes:
        spectra, frames = self._spectra(path)
        return bytes(sound_classes(spectra.T.unflatten(0, (-1, _SPECTRA_A_FRAME)).mean(1)[:frames]).tolist())

    @torch.no_grad()
    def _detect_language(self, path: str) -> int:
        frames = Tokens.of([self.source_tokens(path)])
        states = self.encoded(Pairs([0], frames, frames, frames, frames.mask, (path,)))
        return int(self.model.detect_language(encoder_outputs=BaseModelOutput(states)))
