"""Audio files as samples, and frames as classes of sound."""

import math
from pathlib import Path

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.errors import Unreadable, missing_extra

_LOUDNESS_EDGES = torch.tensor([0.15, 0.45, 0.7])  # as parts of the way from a clip's quietest frame to its loudest
_COEFFICIENTS = 5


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
