"""A user's lexicon: whole inputs with their answers, which are given without asking the model."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import final

from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.predictor import Predictor, Units
from seqlens.data.tokens.tokenizers import split_features
from seqlens.inference.searcher import HasTokenizers

_Key = tuple[str, str | None, frozenset[str]]


@final
class UserLexicon:
    """Looks up inputs for one model.

    An input is looked up as it was typed. It is looked up again in any case if its case can make no difference: where
    the model reads both spellings alike, or the lexicon is all in capitals.
    """

    def __init__(self, entries: Sequence[Example], predictor: Predictor) -> None:
        self._predictor = predictor
        self._is_in_capitals = "".join(entry.source for entry in entries).isupper()
        self._entries: dict[_Key, list[Example]] = defaultdict(list)
        for entry in entries:
            self._entries[self._key(entry)].append(entry)

    def look_up(self, example: Example) -> Prediction | None:
        """Return an input's answers, the commonest first and then in the lexicon's order, or None if it has none."""
        entries = self._entries.get(self._key(example))
        if not entries:
            return None
        fitting = [entry for entry in entries if _sources(entry) == _sources(example)]
        if not fitting:
            fitting = [entry for entry in entries if self._are_alike(entry, example)]
        if not fitting:
            return None
        answers = Counter(entry.target or "" for entry in fitting)
        return certain(example, [answer for answer, _ in answers.most_common()], self._predictor)

    def _key(self, example: Example) -> _Key:
        source = example.source
        if self._predictor.source_units == "files":
            source = os.path.realpath(source)
        second_source = example.second_source and example.second_source.lower()
        return source.lower(), second_source, frozenset(split_features(example.features))

    def _are_alike(self, entry: Example, example: Example) -> bool:
        if self._predictor.source_units == "files":
            return os.path.realpath(entry.source) == os.path.realpath(example.source)
        if self._is_in_capitals:
            return True
        if not isinstance(self._predictor, HasTokenizers):
            return False
        read = self._predictor.tokenizers.read
        pairs = zip(_sources(entry), _sources(example), strict=True)
        return all(read(listed).tokens == read(typed).tokens for listed, typed in pairs)


def certain(example: Example, answers: Sequence[str], predictor: Predictor) -> Prediction:
    """Return a prediction that no search has made: it has no attention, and every probability in it is 1."""
    tokenizers = predictor.tokenizers if isinstance(predictor, HasTokenizers) else None
    candidates = []
    for answer in answers:
        tokens = tokenizers.target.labels(answer) if tokenizers else _cut(answer, predictor.target_units)
        candidates.append(Candidate(answer, 0.0, 0.0, tokens, [1.0] * len(tokens), None, truncated=False))
    source_tokens = tokenizers.source_labels(example) if tokenizers else _cut(example.source, predictor.source_units)
    return Prediction(candidates, source_tokens, confidence=1.0)


def _sources(example: Example) -> tuple[str, str]:
    return example.source, example.second_source or ""


def _cut(text: str, units: Units) -> list[str]:
    if units == "characters":
        return list(text)
    if units in ("words", "symbols"):
        return text.split()
    return [text]
