"""Preferring the outputs that a list of known words has (Bollmann 2019)."""

import unicodedata
from dataclasses import dataclass, replace

from seqlens.core.examples import Candidate, Prediction
from seqlens.core.predictor import Units
from seqlens.core.unicode import unicode_pattern

USUAL_WEIGHT = 4.0  # until validation has chosen one

_WORD = r"[\p{L}\p{M}\u200c\u200d]+"  # Persian and Indic words have joiners inside them


def entries_of(text: str, units: Units) -> list[str]:
    """Return what a word list holds of a text: its words in any case, or the whole of it if it is not made of words."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if units in ("symbols", "labels"):
        return [text]
    return unicode_pattern(_WORD).findall(text.casefold()) or [text]


@dataclass(frozen=True)
class Wordlist:
    """The words that outputs are expected to consist of.

    Attributes:
        entries: The words, as `entries_of` gives them.
        units: What the model's outputs are made of.
        weight: The nats that an output loses for each word that is not listed.
    """

    entries: frozenset[str]
    units: Units
    weight: float

    def count_unlisted(self, text: str) -> int:
        return sum(entry not in self.entries for entry in entries_of(text, self.units))

    def rerank(self, prediction: Prediction, length_penalty: float) -> Prediction:
        """Lower the score of each candidate for its unlisted words, and sort the candidates again."""

        def penalized(candidate: Candidate) -> Candidate:
            length = len(candidate.tokens) + 1
            penalty = self.weight * self.count_unlisted(candidate.text) / length**length_penalty
            return replace(candidate, score=candidate.score - penalty)

        candidates = sorted(map(penalized, prediction.candidates), key=lambda candidate: -candidate.score)
        return replace(prediction, candidates=candidates)
