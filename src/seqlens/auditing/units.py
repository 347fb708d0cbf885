"""The units in which an audit looks at a text: words in a sentence, and otherwise the network's own tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from seqlens.core.scripts import lack_spaces, strip_punctuation
from seqlens.core.words import words_of_pieces
from seqlens.data.tokens.segmenters import Segmenter

_SENTENCE_WORDS = 2.5
_STEM_LETTERS = 5
_ENDING_LETTERS = 2
_WORD = re.compile(r"\S+")


@dataclass(frozen=True)
class TextUnits:
    """Cuts the texts of one side into units.

    Attributes:
        segmenter: What cuts them into the network's tokens.
        by_words: Whether a unit is what stands between spaces. Otherwise it is a token.
    """

    segmenter: Segmenter
    by_words: bool

    @staticmethod
    def of(segmenter: Segmenter, texts: Sequence[str]) -> "TextUnits":
        are_sentences = fmean(len(text.split()) for text in texts) >= _SENTENCE_WORDS
        return TextUnits(segmenter, are_sentences and not lack_spaces(texts))

    def split(self, text: str) -> list[str]:
        if self.by_words:
            return text.split()
        return self.segmenter.split(text)

    def unit_of_tokens(self, text: str) -> Sequence[int]:
        """Return the index of the unit that each of the network's tokens belongs to."""
        tokens = self.segmenter.split(text)
        if self.by_words:
            return [max(word, 0) for word in words_of_pieces(text, tokens)]
        return range(len(tokens))

    def edited(self, text: str, start: int, end: int, new: Sequence[str]) -> str:
        """Return a text in which `new` takes the place of the units from `start` up to `end`."""
        if not self.by_words:
            units = self.split(text)
            return self.segmenter.join([*units[:start], *new, *units[end:]])
        words = list(_WORD.finditer(text))
        if start < end and new:  # the spacing around the place can then be kept
            return text[: words[start].start()] + " ".join(new) + text[words[end - 1].end() :]
        before = text[: words[start - 1].end()] if start else ""
        after = text[words[end].start() :] if end < len(words) else ""
        return " ".join(filter(None, [before, *new, after]))

    def bare(self, unit: str) -> str:
        """Return a unit without the punctuation around it."""
        if not self.by_words:
            return unit
        return strip_punctuation(unit)

    def stem(self, unit: str) -> str:
        """Return what the forms of a word have in common."""
        if not self.by_words or not self.segmenter.spells_out:
            return unit
        return self.bare(unit).casefold()[:_STEM_LETTERS]

    def shape(self, unit: str) -> str:
        """Return a word's capital and its ending, which tell of its part of speech even if the word is rare."""
        return f"{unit[:1].isupper():d}{unit[-_ENDING_LETTERS:]}"
