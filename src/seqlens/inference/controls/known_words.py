"""What a model's own tokenizers tell about the text that it learned from."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import final

from seqlens.core.constants import UNKNOWN
from seqlens.core.examples import Example
from seqlens.inference.searcher import Searcher

_COMMON_WORDS = 1000
_MAX_SHARE_OF_CAPITALS = 0.3  # of the common words; English has about a tenth, and German half
_MIN_WORD_LENGTH = 3  # a shorter token is mostly a part of a word
_SHARED_NAMES = 2


@final
class KnownWords:
    """Answers questions about the words of one of seqlens's own models, in PyTorch or exported."""

    def __init__(self, searcher: Searcher) -> None:
        self._tokenizers = searcher.tokenizers
        self._target_counts = searcher.target_counts

    def pieces(self, word: str) -> int:
        """Return the number of tokens that the model reads a word as. An unknown word counts as its letters."""
        ids = self._tokenizers.source.ids(self._tokenizers.read(word).tokens)
        if UNKNOWN in ids:
            return len(word)
        return len(ids)

    def can_write(self, text: str, example: Example) -> bool:
        tokens = self._tokenizers.target.segmenter.split(text)
        return UNKNOWN not in self._tokenizers.output_ids(tokens, example)

    @cached_property
    def spells_numbers_out(self) -> bool:
        """Whether the sources of training had digits and the targets had none."""
        if not any(map(_has_digit, self._tokenizers.source.known)):
            return False
        return not self._written(filter(_has_digit, self._tokenizers.target.vocabulary))

    @cached_property
    def capitals_mark_names(self) -> bool:
        """Whether a capital inside a source's sentence is a sign of a name. In German it is not."""
        common = list(islice(self._source_words(), _COMMON_WORDS))
        return sum(word.strip()[0].isupper() for word in common) <= _MAX_SHARE_OF_CAPITALS * len(common)

    @cached_property
    def shared_names(self) -> list[str]:
        """The commonest names that are one token on both sides, which the model has probably learned to copy."""
        known = set(self._tokenizers.source.known)
        names = [word for word in self._source_words() if word.strip()[0].isupper() and word.lower() not in known]
        return [name.strip() for name in self._written(names)[:_SHARED_NAMES]]

    def _source_words(self) -> Iterable[str]:
        """Yield the source's tokens that are words on their own, the commonest first."""
        source = self._tokenizers.source
        for token in source.known:
            word = token.strip()
            if len(word) >= _MIN_WORD_LENGTH and word.isalpha() and source.segmenter.split(word) == [token]:
                yield token

    def _written(self, tokens: Iterable[str]) -> list[str]:
        """Return those of some tokens that the targets of training had, as far as that is known."""
        tokens = list(tokens)
        ids = self._tokenizers.target.ids(tokens)
        was_seen = [index != UNKNOWN for index in ids]
        if self._tokenizers.joint and self._target_counts is not None:  # the vocabulary has the sources' tokens too
            was_seen = [index != UNKNOWN and self._target_counts.has(index) for index in ids]
        return [token for token, is_kept in zip(tokens, was_seen, strict=True) if is_kept]


def _has_digit(token: str) -> bool:
    return any(character.isdecimal() for character in token)
