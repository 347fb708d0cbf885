"""A system with its weights, as the rest of seqlens sees a model."""

from collections.abc import Mapping, Sequence

import numpy as np

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.sections import Section
from seqlens.phrases.alignment.aligner import Text
from seqlens.phrases.candidates import spell_candidates
from seqlens.phrases.sections import phrase_section
from seqlens.phrases.system import System
from seqlens.phrases.text.tokens import split

_TRANSLATIONS_AT_ONCE = 20_000


class PhrasePredictor:
    def __init__(self, system: System, weights: Mapping[str, float]) -> None:
        self.system, self.weights = system, dict(weights)

    @property
    def source_units(self) -> Units:
        return self.system.writing.source_units

    @property
    def target_units(self) -> Units:
        return self.system.writing.target_units

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        if options.length_penalty is not None:
            raise SeqlensError(
                "A phrase-based model has no --length-penalty. Its length is tuned, as the weight `words` in "
                "phrases/weights.json."
            )
        step = max(1, _TRANSLATIONS_AT_ONCE // options.nbest)
        parts = (examples[first : first + step] for first in range(0, len(examples), step))
        return [prediction for part in parts for prediction in self._search(part, options)]

    def _search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        system, outputs = self.system, self.system.outputs()
        sentences = [system.split(example.source) for example in examples]
        source = system.encode([tokens if len(tokens) <= MAX_TOKENS else [] for tokens in sentences], outputs)
        beam = options.beam or system.config.search.beam
        found = system.decoder.decode(source, np.array(list(self.weights.values()), float), beam, options.nbest)
        return [
            Prediction([], problem=f"it has {len(tokens):,} tokens, and the limit is {MAX_TOKENS:,}")
            if len(tokens) > MAX_TOKENS
            else Prediction(
                [*spell_candidates(system, outputs, example.source, tokens, translations)],
                tokens,
                [token for token in tokens if not system.knows(token)],
            )
            for example, tokens, translations in zip(examples, sentences, found, strict=True)
        ]

    def word_links(self, pairs: Sequence[Example]) -> list[set[tuple[int, int]]]:
        """By the aligner that made the table. Two words are linked if any of their tokens are."""
        sources, source_words = _tokens_of_words([pair.source for pair in pairs], self.source_units)
        targets, target_words = _tokens_of_words([pair.target or "" for pair in pairs], self.target_units)
        links = self.system.aligner.align(sources, targets)
        return [{(source_words[row][i], target_words[row][j]) for i, j in links.of(row)} for row in range(len(pairs))]

    def sections(self, examples: Sequence[Example]) -> Sequence[Section]:
        return [phrase_section(self.search(examples, SearchOptions()), self.weights)]


def _tokens_of_words(texts: Sequence[str], units: Units) -> tuple[Text, list[list[int]]]:
    """The texts' tokens, and which of the words between spaces each is part of."""
    pieces = [[split(word, units) for word in text.split()] for text in texts]
    owners = [[index for index, tokens in enumerate(words) for _ in tokens] for words in pieces]
    return Text.of([token for tokens in words for token in tokens] for words in pieces), owners
