"""Whisper. A source is the path of an audio file."""

import math
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, final

import torch
from jaxtyping import Float, Int
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from seqlens.core.errors import SeqlensError, Unreadable, missing_extra, suggest
from seqlens.core.examples import Example
from seqlens.core.predictor import Units
from seqlens.core.trace import Token, Tokens
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import Target, check_length
from seqlens.pretrained.hf.seq2seq import Pretrained
from seqlens.pretrained.hf.tokens import tokenise

_LOUDNESS_EDGES = torch.tensor([0.15, 0.45, 0.7])  # as parts of the way from a clip's quietest frame to its loudest
_COEFFICIENTS = 5
_SPECTRA_A_FRAME = 2  # the encoder's convolution has this stride
_CACHED_CLIPS, _CACHED_SPECTRA = 4096, 64
_TOKENS_A_SECOND, _SPARE_TOKENS = 20, 32


def read_sound(path: str, rate: int, max_seconds: float) -> Float[Tensor, " samples"]:
    """One channel, at the given rate."""
    try:
        import soundfile
    except (ImportError, OSError) as error:
        raise missing_extra("Reading audio", "pretrained") from error
    try:
        if not Path(path).is_file():
            raise Unreadable(f"there is no audio file {path}")
        with soundfile.SoundFile(path) as file:
            if (seconds := file.frames / file.samplerate) > max_seconds:
                raise Unreadable(f"{path} lasts {seconds:.1f} s, and this model hears up to {max_seconds:g}. Cut it up")
            samples, own_rate = torch.from_numpy(file.read(dtype="float32", always_2d=True)).mean(1), file.samplerate
    except (soundfile.SoundFileError, OSError, ValueError, TypeError) as error:
        raise Unreadable(f"{path} cannot be read as audio. Convert it to WAV, FLAC, OGG or MP3") from error
    if not (length := min(round(len(samples) * rate / own_rate), int(max_seconds * rate))):
        raise Unreadable(f"{path} holds no sound")
    if not samples.isfinite().all():
        raise Unreadable(f"{path} holds samples that are not numbers")
    # Cutting or padding the spectrum resamples without aliasing.
    return (
        samples
        if own_rate == rate
        else torch.fft.irfft(torch.fft.rfft(samples, norm="forward"), length, norm="forward")
    )


def sound_classes(spectra: Float[Tensor, "frame band"]) -> Int[Tensor, " frame"]:
    """What stands in for a frame's token: silence, or one of three loudnesses with the signs of five cepstral values.

    Both are taken relative to the clip, so that the classes follow the speech more than the microphone.
    """
    loudness = spectra.mean(1)
    level = torch.bucketize((loudness - loudness.min()) / (loudness.max() - loudness.min() + 1e-9), _LOUDNESS_EDGES)
    bands = (torch.arange(spectra.shape[1]) + 1 / 2) / spectra.shape[1]
    cepstra = spectra @ torch.cos(math.pi * bands[:, None] * torch.arange(1, _COEFFICIENTS + 1))
    shape = ((cepstra > cepstra[level > 0].mean(0)) * 2 ** torch.arange(_COEFFICIENTS)).sum(1)
    return torch.where(level > 0, 1 + (level - 1) * 2**_COEFFICIENTS + shape, 0)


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

    def encoder_inputs(self, pairs: TokenBatch) -> dict[str, Tensor]:
        return {"input_features": torch.stack([self._spectra(path)[0] for path in pairs.extra])}

    def longest_outputs(self, pairs: TokenBatch) -> Tensor:
        limits = (pairs.source.mask.sum(1) * self.frame_seconds * _TOKENS_A_SECOND).long() + _SPARE_TOKENS
        return limits.clamp(max=self.model.config.max_target_positions - self.given_steps(pairs) - 1)

    def given_steps(self, pairs: TokenBatch) -> int:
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
        states = self.encoded(TokenBatch([0], frames, frames, frames, frames.mask, (path,)))
        return int(self.model.detect_language(encoder_outputs=BaseModelOutput(states)))
