"""Speech whose word times are known, from the eSpeak NG library (Debian: libespeak-ng1)."""

import ctypes
import ctypes.util
import re
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import write_lines

_VOICES = [b"en-us", b"en-us+f3", b"en", b"en-us+m3", b"en+f2"]
_WORDS_A_MINUTE = [130, 150, 170]
_SILENCES = [0.0, 0.3, 0.6, 1.0]  # seconds before the first word

# From speak_lib.h.
_AUDIO_OUTPUT_SYNCHRONOUS = 2
_PARAMETER_RATE = 1
_EVENT_WORD = 1
_POSITION_CHARACTER = 1
_CHARS_UTF8 = 1

WordStarts = dict[int, float]  # seconds, by the word's number in its text


class _Event(ctypes.Structure):
    """The C structure espeak_EVENT."""

    _fields_ = (
        ("type", ctypes.c_int),
        ("message", ctypes.c_int),
        ("character", ctypes.c_int),
        ("length", ctypes.c_int),
        ("milliseconds", ctypes.c_int),
        ("sample", ctypes.c_int),
        ("user_data", ctypes.c_void_p),
        ("id", ctypes.c_void_p),
    )


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event))


class Speaker:
    """Reads texts aloud into sound files, and notes when each word starts."""

    def __init__(self) -> None:
        library_name = ctypes.util.find_library("espeak-ng")
        if library_name is None:
            raise BenchmarkError("This row needs eSpeak NG: apt-get install libespeak-ng1")
        self._library = ctypes.CDLL(library_name)
        self._sample_rate = self._library.espeak_Initialize(_AUDIO_OUTPUT_SYNCHRONOUS, 0, None, 0)
        self._callback = _Callback(self._receive)
        self._library.espeak_SetSynthCallback(self._callback)
        self._samples: list[int] = []
        self._starts_by_character: dict[int, float] = {}

    def speak(self, text: str, path: Path, variant: int) -> WordStarts:
        """Write the sound, and return the starts that eSpeak reports. `variant` picks the voice, pace and silence."""
        self._samples = []
        self._starts_by_character = {}
        encoded = text.encode()
        self._library.espeak_SetVoiceByName(_VOICES[variant % len(_VOICES)])
        self._library.espeak_SetParameter(_PARAMETER_RATE, _WORDS_A_MINUTE[variant % len(_WORDS_A_MINUTE)], 0)
        self._library.espeak_Synth(encoded, len(encoded) + 1, 0, _POSITION_CHARACTER, 0, _CHARS_UTF8, None, None)

        silence = _SILENCES[variant % len(_SILENCES)]
        samples_before = int(silence * self._sample_rate)
        samples_after = self._sample_rate // 4
        samples = np.pad(np.array(self._samples, dtype=np.int16), (samples_before, samples_after))
        soundfile.write(path, samples, self._sample_rate)

        starts = {}
        for number, word in enumerate(re.finditer(r"\S+", text)):
            if word.start() in self._starts_by_character:
                starts[number] = silence + self._starts_by_character[word.start()]
        return starts

    def _receive(self, samples, count: int, events) -> int:
        """Take a piece of sound from eSpeak, with its array of events, which ends at one of type 0."""
        if count:
            self._samples += samples[:count]
        index = 0
        while events[index].type:
            event = events[index]
            if event.type == _EVENT_WORD:
                self._starts_by_character.setdefault(event.character - 1, event.milliseconds / 1000)
            index += 1
        return 0


def synthesise(texts: list[str], folder: Path) -> tuple[Path, list[WordStarts]]:
    """Speak the texts into `folder`. Return a table of the sound files and their texts, and each one's word starts."""
    speaker = Speaker()
    starts = [speaker.speak(text, folder / f"{number}.wav", number) for number, text in enumerate(texts)]
    table = folder / "clips.tsv"
    write_lines(table, [f"{number}.wav\t{text}" for number, text in enumerate(texts)])
    return table, starts
