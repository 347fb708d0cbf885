"""The tokens of a story, such as those of bAbI, and the sentences in it that support an answer."""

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
from seqlens.data.tokens.kinds import SegmenterConfig
from seqlens.data.tokens.segmenters import Segmenter

_BREAK = "\n"
_AFTER_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_WORD = regex.compile(r"\w+")
_LIST_ITEM = re.compile(r"[^\s,;]+")
_MAX_SUPPORTS = 16


def split_sentences(story: str) -> list[str]:
    """Return the sentences of a story: its lines or, if it has only one line, what stands between full stops."""
    parts = story.split("\n") if "\n" in story else _AFTER_SENTENCE.split(story)
    return list(filter(None, map(str.strip, parts)))


@final
class Supports:
    """The attachment that tells a memory network which sentences support the answer.

    It gives each by its age, where 1 is the story's last sentence. Zeros pad the array to a fixed length.
    """

    field = "supports"

    def ages(self, example: Example) -> tuple[int, ...]:
        """Return the age of each supporting sentence, in the order in which the example lists them."""
        if not example.supports:
            return ()
        count = len(split_sentences(example.source))
        numbers = [int(item) for item in _LIST_ITEM.findall(example.supports) if item.isdecimal()]
        return tuple(count + 1 - number for number in numbers)

    def key(self, example: Example) -> Hashable:
        return self.ages(example)

    def load(self, example: Example) -> np.ndarray:
        ages = self.ages(example)[:_MAX_SUPPORTS]
        padded = np.zeros(_MAX_SUPPORTS, dtype=np.int64)
        padded[: len(ages)] = ages
        return padded


@final
class Story(Segmenter):
    """Cuts the latest `sentences` of a story into lower-cased words, with the end token between two sentences."""

    reserved: ClassVar[Mapping[str, int]] = {_BREAK: END}
    attachment = Supports()

    def __init__(self, sentences: int) -> None:
        self.sentences = sentences

    def split(self, text: str) -> list[str]:
        tokens = []
        for sentence in split_sentences(text.lower())[-self.sentences :]:
            tokens.append(_BREAK)
            tokens += _WORD.findall(sentence)
        return tokens[1:]  # No break stands before the first sentence.

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(map(self.label, tokens))

    def label(self, token: str) -> str:
        if token == _BREAK:
            return "."
        return token


class StoryConfig(SegmenterConfig):
    """The source is a story, cut into sentences of lower-cased words for the `memories` encoder."""

    kind: str = "story"
    units: ClassVar[Units] = "words"
    sides: ClassVar[tuple[str, ...]] = ("source",)
    sentences: PositiveInt = 50
    """Only this many of a story's latest sentences are read."""

    def check(self, sets: Mapping[str, Iterable[Example]], learned: str = "") -> None:
        for name, examples in sets.items():
            for example in examples:
                _check_supports(example, name)

    def build(self, learned: str) -> Segmenter:
        return Story(self.sentences)


def _check_supports(example: Example, name: str) -> None:
    """Raise an error unless each of an example's supports is the number of a sentence in its story."""
    if not example.supports:
        return
    count = len(split_sentences(example.source))
    sentence_numbers = {str(number) for number in range(1, count + 1)}
    if not sentence_numbers.issuperset(_LIST_ITEM.findall(example.supports)):
        raise SeqlensError(
            f"{name}, line {example.line}: the supports must be numbers of the story's sentences, from 1 to "
            f"{count}, and they are {example.supports!r}. Mend the row, or leave the cell empty."
        )
