"""The predictor for Whisper, whose sources are the paths of audio files, and the reading of those files."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, final

import torch
from jaxtyping import Float, Int
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from seqlens.core.errors import SeqlensError, Unreadable, missing_extra
from seqlens.core.examples import Example
from seqlens.core.option_names import option
from seqlens.core.predictor import Units
from seqlens.core.trace import Tokens
from seqlens.core.words import Token
from seqlens.data.tokens.hf_tokens import tokenize
from seqlens.inference.traceable import TokenBatch
from seqlens.pretrained.base import Target, check_length
from seqlens.pretrained.hf.languages import check_code
from seqlens.pretrained.hf.limits import Limit, default_limit, position_limit
from seqlens.pretrained.hf.seq2seq import EncoderDecoder

_LOUDNESS_EDGES = torch.tensor([0.15, 0.45, 0.7])  # as parts of the way from a clip's quietest frame to its loudest
_CEPSTRAL_COEFFICIENTS = 5
_SPECTRA_PER_FRAME = 2  # the encoder's convolution has this stride
_CACHED_CLIPS = 4096
_CACHED_SPECTROGRAMS = 64

# A transcript has at most _TOKENS_PER_SECOND × the clip's seconds + _SPARE_TOKENS.
_TOKENS_PER_SECOND = 20
_SPARE_TOKENS = 32


class _Spectrogram(NamedTuple):
    log_mel: Float[Tensor, "band time"]  # padded as the model needs it
    frames: int  # how many of the encoder's positions hold real sound


@final
class SpeechModel(EncoderDecoder):
    """Whisper as a predictor. Each frame of 20 ms is a source token, whose id is the class of its sound.

    With English as the target language, it translates. A language that is not given is taken from the generation
    config. If that names no source language either, that of each clip is detected.
    """

    source_units: Units = "files"
    max_batch_size = 4

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        feature_extractor: Any,
        source_language: str | None,
        target_language: str | None,
    ) -> None:
        super().__init__(model, tokenizer)
        self._feature_extractor = feature_extractor
        self.frame_seconds: float = _SPECTRA_PER_FRAME * feature_extractor.hop_length / feature_extractor.sampling_rate

        language_tokens = getattr(model.generation_config, "lang_to_id", None) or {}  # none if it knows only English
        self._language_ids = {token.strip("<|>"): token_id for token, token_id in language_tokens.items()}
        own_language, own_task = _read_prompt_settings(model, self._language_ids)
        self._source_language = source_language or own_language
        if source_language is None and own_language not in (None, *self._language_ids):
            raise SeqlensError(
                f"This model's generation config names the language {own_language}, which the model does not know. "
                f"Correct it, or give {option('source_language')}."
            )
        _check_languages(self._source_language, target_language, known=list(self._language_ids) or ["en"])
        self._task = own_task
        if target_language is not None:
            self._task = "transcribe" if target_language == self._source_language else "translate"
        if self._language_ids:  # so that they are saved with the model
            model.generation_config.language = self._source_language
            model.generation_config.task = self._task

        self._cached_spectrogram = lru_cache(_CACHED_SPECTROGRAMS)(self._read_spectrogram)
        self._cached_classes = lru_cache(_CACHED_CLIPS)(self._classify_frames)
        self._cached_language_id = lru_cache(_CACHED_CLIPS)(self._detect_language)
        self._cached_frame_token = lru_cache(None)(self._frame_token)  # clips share their tokens, to save memory
        self._file_versions: dict[str, tuple[int, int]] = {}

    def save(self, folder: Path) -> None:
        super().save(folder)
        self._feature_extractor.save_pretrained(folder)

    def source_tokens(self, source: str) -> list[Token]:
        self._forget_if_changed(source)
        classes = self._cached_classes(source)
        return [self._cached_frame_token(frame, sound_class) for frame, sound_class in enumerate(classes)]

    def target_tokens(self, example: Example) -> Target:
        with self._lock:
            prompt = [self._special_token(token_id) for token_id in self._prompt_ids(example.source)]
            transcript = []
            if example.target:
                # Whisper learned its transcripts with a space in front.
                transcript = tokenize(self.tokenizer, f" {example.target}", add_special_tokens=False)
            start = self._special_token(self.model.config.decoder_start_token_id)
            end = self._special_token(self.end_ids[0])

        outputs = [*prompt, *transcript, end]
        check_length(len(outputs), self.model.config.max_target_positions, "target")
        return Target(start, outputs, len(prompt))

    def encoder_inputs(self, batch: TokenBatch) -> dict[str, Tensor]:
        return {"input_features": torch.stack([self._cached_spectrogram(path).log_mel for path in batch.extra])}

    def output_limit(self, source_length: int, given_steps: int) -> Limit:
        positions = self.model.config.max_target_positions
        ceiling = position_limit(positions - given_steps - 1, positions)  # less the end token
        if self.model.generation_config.max_new_tokens:
            return min(ceiling, self._configured_limit("max_new_tokens"))
        tokens = int(source_length * self.frame_seconds * _TOKENS_PER_SECOND) + _SPARE_TOKENS
        return min(ceiling, default_limit(tokens, f"{_TOKENS_PER_SECOND} tokens a second plus {_SPARE_TOKENS}"))

    def given_steps(self, batch: TokenBatch) -> int:
        """Count the start token and the prompt, which is equally long in every row."""
        first_scored_step = int(batch.scored[0].int().argmax())
        return 1 + first_scored_step

    def _prompt_ids(self, path: str) -> list[int]:
        """Return the tokens that tell Whisper the language and the task, and to write no timestamps."""
        no_timestamps = self.tokenizer.convert_tokens_to_ids("<|notimestamps|>")
        if not self._language_ids:
            return [no_timestamps]
        if self._source_language:
            language_id = self._language_ids[self._source_language]
        else:
            language_id = self._cached_language_id(path)
        return [language_id, self.model.generation_config.task_to_id[self._task], no_timestamps]

    @torch.no_grad()
    def _detect_language(self, path: str) -> int:
        """Return the id of the language token that Whisper chooses for a clip. The lock must be held."""
        frames = Tokens.of([self.source_tokens(path)])
        batch = TokenBatch([0], frames, frames, frames, frames.mask, (path,))  # only its source is read
        states = self._cached_encoder_states(batch)
        return int(self.model.detect_language(encoder_outputs=BaseModelOutput(states)))

    def _forget_if_changed(self, path: str) -> None:
        """Empty the caches if the file has changed. They know a clip by its path, which a recorder may reuse."""
        try:
            status = Path(path).stat()
        except (OSError, ValueError):
            return  # reading the file will say what is wrong
        version = (status.st_mtime_ns, status.st_size)

        with self._lock:
            known_version = self._file_versions.get(path, version)
            self._file_versions[path] = version
            if version != known_version:
                self._encoder_cache.pop(path, None)
                self._cached_spectrogram.cache_clear()
                self._cached_classes.cache_clear()
                self._cached_language_id.cache_clear()

    def _read_spectrogram(self, path: str) -> _Spectrogram:
        extractor = self._feature_extractor
        samples = read_sound(path, extractor.sampling_rate, extractor.chunk_length)
        features = extractor(samples.numpy(), sampling_rate=extractor.sampling_rate, return_tensors="pt")
        frames = math.ceil(len(samples) / (_SPECTRA_PER_FRAME * extractor.hop_length))
        return _Spectrogram(features["input_features"][0], frames)

    def _classify_frames(self, path: str) -> bytes:
        """Return the class of each real frame of a clip, as one byte each to keep the cache small."""
        log_mel, frames = self._cached_spectrogram(path)
        frame_spectra = log_mel.T.unflatten(0, (-1, _SPECTRA_PER_FRAME)).mean(1)
        return bytes(sound_classes(frame_spectra[:frames]).tolist())

    def _frame_token(self, frame: int, sound_class: int) -> Token:
        return Token(sound_class, f"{frame * self.frame_seconds:.2f} s")


def _read_prompt_settings(model: Any, language_ids: dict[str, int]) -> tuple[str | None, str]:
    """Return the code of the language that a model's own settings name, if any, and its task."""
    if not language_ids:
        return None, "transcribe"
    generation_config = model.generation_config
    language = getattr(generation_config, "language", None)
    task = getattr(generation_config, "task", None)
    if language is None and task is None:
        # Older models spell their prompt as pairs of a position and an id.
        forced = getattr(generation_config, "forced_decoder_ids", None)
        forced = forced or getattr(model.config, "forced_decoder_ids", None) or []
        forced_ids = {token_id for _, token_id in forced}
        language = next((code for code, token_id in language_ids.items() if token_id in forced_ids), None)
        task = next((name for name, token_id in generation_config.task_to_id.items() if token_id in forced_ids), None)

    if task is not None and task not in generation_config.task_to_id:
        raise SeqlensError(f"This model's generation config names the task {task}. Make it transcribe or translate.")
    if language is not None:
        spelled = str(language).lower().strip("<|>")  # the library takes French, fr and <|fr|>
        language = TO_LANGUAGE_CODE.get(spelled, spelled)
    return language, task or "transcribe"


def _check_languages(source: str | None, target: str | None, known: list[str]) -> None:
    if source is not None:
        check_code("source_language", source, known)
    if target not in (None, source, "en"):
        raise SeqlensError(
            f"Whisper writes the language that it hears, or English. Use {option('target_language', 'en')}, or none."
        )


def read_sound(path: str, rate: int, max_seconds: float) -> Float[Tensor, " samples"]:
    """Read an audio file as one channel of `rate` samples a second. Raise `Unreadable` if it is bad or too long."""
    try:
        import soundfile
    except (ImportError, OSError) as error:
        raise missing_extra("Reading audio", "pretrained") from error

    try:
        if not Path(path).is_file():
            raise Unreadable(f"there is no audio file {path}")
        with soundfile.SoundFile(path) as file:
            file_rate = file.samplerate
            seconds = file.frames / file_rate
            if seconds > max_seconds:
                raise Unreadable(f"{path} lasts {seconds:.1f} s, and this model hears up to {max_seconds:g}. Cut it up")
            channels = file.read(dtype="float32", always_2d=True)
    except (soundfile.SoundFileError, OSError, ValueError, TypeError) as error:
        raise Unreadable(f"{path} cannot be read as audio. Convert it to WAV, FLAC, OGG or MP3") from error

    samples = torch.from_numpy(channels).mean(1)
    resampled_length = min(round(len(samples) * rate / file_rate), int(max_seconds * rate))
    if resampled_length == 0:
        raise Unreadable(f"{path} holds no sound")
    if not samples.isfinite().all():
        raise Unreadable(f"{path} holds samples that are not numbers")
    if file_rate == rate:
        return samples
    # Cutting or padding the spectrum resamples without aliasing.
    spectrum = torch.fft.rfft(samples, norm="forward")
    return torch.fft.irfft(spectrum, resampled_length, norm="forward")


def sound_classes(spectra: Float[Tensor, "frame band"]) -> Int[Tensor, " frame"]:
    """Give each frame a class, which stands in for its token in the analyses.

    Class 0 is silence. Each other class is one of three loudnesses, with the signs of five cepstral coefficients.
    Both are taken relative to the clip, so that the classes follow the speech more than the microphone.
    """
    loudness = spectra.mean(1)
    relative_loudness = (loudness - loudness.min()) / (loudness.max() - loudness.min() + 1e-9)
    level = torch.bucketize(relative_loudness, _LOUDNESS_EDGES)
    is_sound = level > 0

    # The cepstrum is the cosine transform of the log spectrum.
    band_count = spectra.shape[1]
    band_centres = (torch.arange(band_count) + 1 / 2) / band_count
    cosines = torch.cos(math.pi * band_centres[:, None] * torch.arange(1, _CEPSTRAL_COEFFICIENTS + 1))
    cepstra = spectra @ cosines
    is_above_mean = cepstra > cepstra[is_sound].mean(0)
    sign_bits = (is_above_mean * 2 ** torch.arange(_CEPSTRAL_COEFFICIENTS)).sum(1)

    classes = 1 + (level - 1) * 2**_CEPSTRAL_COEFFICIENTS + sign_bits
    return torch.where(is_sound, classes, 0)
