"""Telling a number or a name that a model has lost from one that it has translated, as `deux` or `Londres`.

The translation is the words that go when the span is left out or something else stands in its place. The model must be
sure of those, and must write others for the next number: `trois` is no translation of 37 if 3 or 38 gives it.
"""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from seqlens.core.examples import Prediction
from seqlens.inference.controls.edits import source_places
from seqlens.inference.controls.spans import Span
from seqlens.inference.controls.stand_ins import Slot, StandIns
from seqlens.inference.controls.tasks import Task
from seqlens.inference.controls.words import Place, is_unspaced, starts_sentence, token_places, words

_SURE_OF_WORD = 0.5  # the least probability of each token
_SURE_OF_DIGIT = 0.2  # a number below ten is mostly written as a word, in one of several forms
_SURE_OF_CONVERSION = 0.8  # other digits are more often a slip than other units
_CONTRASTS = 2
_MAX_PARTICLE_LETTERS = 2


class _Translation(NamedTuple):
    """What an output has for a span."""

    phrases: list[str]
    attending: list[str]  # those of their words that attended to the span
    weakest: float  # the lowest probability of their tokens


def is_translated(span: Span, stand_ins: StandIns) -> Task[bool]:
    """Return whether the model's output has words of its own for a span that it does not have as typed."""
    found = stand_ins.prediction
    if any(character in span.text for token in found.unknown for character in token):
        return False

    slots = [Slot(span.place, span.text, span.is_number)]
    others = [choice for choice in stand_ins.choices(slots) if choice[0][0] != span.text[0]][:_CONTRASTS]
    others.append(("",))
    if span.kind == "number" and len(span.text) > 1 and span.text[0].isdecimal():
        others.append((span.text[0],))
    neighbour = [(_next_number(span.text),)] if span.kind == "number" else []
    trials = yield from stand_ins.try_each(slots, [*others, *neighbour])
    outputs = [trial.prediction.text for trial in trials]
    contrasts = outputs[: len(others)]

    own = _translation(found, span.place, stand_ins.example.source, stand_ins.prefix, contrasts)
    if not own.phrases:
        return False
    if neighbour:
        if not _has_number_word(own):
            return False
        _, rewrite, of_neighbour = trials[-1]
        other = _translation(of_neighbour, span.place, rewrite.example.source, stand_ins.prefix, contrasts)
        if own.phrases == other.phrases or (own.attending and own.attending == other.attending):
            return False
        if not _own_phrases(" ".join(own.phrases), [of_neighbour.text]):
            return False
    if len(span.text) == 1:
        return own.weakest >= (_SURE_OF_DIGIT if own.attending else _SURE_OF_WORD)
    # A number's digits are never wrong in its place, so words for a long one must be as sure as a conversion.
    if span.kind == "number" or any(character.isdecimal() for phrase in own.phrases for character in phrase):
        return own.weakest >= _SURE_OF_CONVERSION
    return own.weakest >= _SURE_OF_WORD


def _has_number_word(own: _Translation) -> bool:
    """Return whether what an output has for a number could be its name, and is no particle or garbled number."""
    for word in own.attending or own.phrases:
        is_garbled = re.search(r"[^\W\d]{3}\d", word) is not None
        is_particle = word.isalpha() and len(word) <= _MAX_PARTICLE_LETTERS and not is_unspaced(word)
        if not is_garbled and not is_particle:
            return True
    return False


def _translation(found: Prediction, place: Place, source: str, prefix: str, contrasts: Sequence[str]) -> _Translation:
    if not found.candidates:
        return _Translation([], [], 0.0)
    best = found.candidates[0]
    tokens = token_places(best.text, best.tokens)
    phrases = _own_phrases(best.text, contrasts)

    # Other words change too, by chance, and attention tells them apart. The first token's is seldom of any use.
    sources = source_places(source, prefix, found)
    attended = zip(tokens, best.source_positions or (), strict=False)
    attending = [token for token, position in attended if sources[position].overlaps(place)]
    if attending:
        attending += tokens[:1] if starts_sentence(source, place.start) else []
        # Attention may come a token late.
        phrases = [each for each in phrases if any(map(Place(each.start, each.end + 2).overlaps, attending))]
    written = [Place(*chunk.span()) for chunk in re.finditer(r"\S+", best.text)]
    own_words = [word for word in written if any(map(word.overlaps, phrases)) and any(map(word.overlaps, attending))]
    probabilities = [p for token, p in zip(tokens, best.confidences, strict=False) if any(map(token.overlaps, phrases))]
    return _Translation(
        [phrase.of(best.text) for phrase in phrases],
        [word.of(best.text) for word in own_words],
        min(probabilities, default=1.0),
    )


def _own_phrases(output: str, others: Sequence[str]) -> list[Place]:
    """Return the runs of an output's words that some others lack. A word that is only repeated is filler."""
    elsewhere = {word.of(other).lower() for other in others for word in words(other)}
    runs = [
        list(run)
        for is_shared, run in groupby(words(output), lambda w: w.of(output).lower() in elsewhere)
        if not is_shared
    ]
    return [Place(run[0].start, run[-1].end) for run in runs]


def _next_number(number: str) -> str:
    """Return a number that differs in its last digit alone."""
    last = max(offset for offset, character in enumerate(number) if character.isdecimal())
    digit = chr(ord(number[last]) + (-1 if int(number[last]) == 9 else 1))
    return number[:last] + digit + number[last + 1 :]
