"""A story as sentences of words, with the sentences that support an answer."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import ClassVar, final

import numpy as np
import regex
from pydantic import PositiveInt

from seqlens.core.constants import END
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.predictor import Units
from seqlens.data.tokens.segmenters import Segmenter, SegmenterConfig

_BREAK = "\n"
_AFTER_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_WORD = regex.compile(r"\w+")
_NUMBER = re.compile(r"[^\s,;]+")
_MOST_SUPPORTS = 16


def sentences_of(story: str) -> list[str]:
    """Its lines, or if it has only one, what stands between full stops."""
    return list(filter(None, map(str.strip, story.split("\n") if "\n" in story else _AFTER_SENTENCE.split(story))))


@final
class Supports:
    """The supporting sentences by their age: 1 is the story's last, and 0 fills the row."""

    field = "supports"

    def ages(self, example: Example) -> tuple[int, ...]:
        count = len(sentences_of(example.source)) if example.supports else 0
        return tuple(count + 1 - int(n) for n in _NUMBER.findall(example.supports or "") if n.isdecimal())

    def key(self, example: Example) -> Hashable:
        return self.ages(example)

    def load(self, example: Example) -> np.ndarray:
        return np.array([*self.ages(example), *[0] * _MOST_SUPPORTS][:_MOST_SUPPORTS], dtype=np.int64)


@final
class Story(Segmenter):
    """The end token stands between sentences. Capitals and punctuation are dropped."""

    reserved: ClassVar[Mapping[str, int]] = {_BREAK: END}
    attachment = Supports()

    def __init__(self, sentences: int) -> None:
        self.sentences = sentences

    def split(self, text: str) -> list[str]:
        kept = sentences_of(text.lower())[-self.sentences :]
        return [token for sentence in kept for token in (_BREAK, *_WORD.findall(sentence))][1:]

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(map(self.label, tokens))

    def label(self, token: str) -> str:
        return "." if token == _BREAK else token


class StoryConfig(SegmenterConfig):
    """Sentences of lower-cased words, for the `memories` encoder."""

    kind: str = "story"
    units: ClassVar[Units] = "words"
    sides: ClassVar[tuple[str, ...]] = ("source",)
    sentences: PositiveInt = 50
    """Only this many of the latest are read."""

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        for name, example in ((name, each) for name, examples in sets.items() for each in examples if each.supports):
            count = len(sentences_of(example.source))
            if not set(_NUMBER.findall(example.supports or "")) <= set(map(str, range(1, count + 1))):
                raise SeqlensError(
                    f"{name}, line {example.line}: the supports must be numbers of the story's sentences, from 1 to "
                    f"{count}, and they are {example.supports!r}. Mend the row, or leave the cell empty."
                )

    def build(self, learned: str) -> Segmenter:
        return Story(self.sentences)
