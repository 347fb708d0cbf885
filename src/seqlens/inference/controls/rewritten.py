"""Finding what a model is meant to change, from its training pairs. Copy-through must leave that alone."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from seqlens.core.examples import Example
from seqlens.inference.controls.spans import Span, find_spans, locate
from seqlens.inference.controls.words import starts_sentence, words

_MAX_PAIRS = 4000
_MAX_CHARACTERS = 1000  # of a source
_MIN_LOST = 5
# Translators spell numbers out and drop a tag now and then. Within one language, even a little loss is on purpose.
_MAX_LOST_IN_TRANSLATION = 0.5
_MAX_LOST_IN_ONE_LANGUAGE = 0.1
_MIN_SHARED_WORDS = 0.5  # of the sources, for the targets to be in their language
_MIN_DIGITS = 3  # a smaller number is often a word in the target
_MAX_COUNT_OF_NAME = 2


def rewritten_kinds(examples: Sequence[Example]) -> set[str]:
    """Return the kinds of spans that the targets often lack, as where a model learns to hide names or to strip tags."""
    spread = examples[:: len(examples) // _MAX_PAIRS + 1]
    pairs = [(each.source, each.target or "") for each in spread if len(each.source) <= _MAX_CHARACTERS]
    source_words = [_words(source) for source, _ in pairs]
    counts = Counter(chain.from_iterable(source_words))
    shared = sum(len(own & _words(target)) for own, (_, target) in zip(source_words, pairs, strict=True))
    is_one_language = shared >= _MIN_SHARED_WORDS * counts.total()

    seen = Counter[str]()
    lost = Counter[str]()
    for source, target in pairs:
        spans = [span for span in find_spans(source, target, (), None) if not _is_small_number(span)]
        if is_one_language:
            spans += _rare_names(source, counts)
        for span, place in zip(spans, locate(spans, target), strict=True):
            seen[span.kind] += 1
            lost[span.kind] += place is None
    most_lost = _MAX_LOST_IN_ONE_LANGUAGE if is_one_language else _MAX_LOST_IN_TRANSLATION
    return {kind for kind, count in lost.items() if count >= _MIN_LOST and count > most_lost * seen[kind]}


def _words(text: str) -> set[str]:
    return {place.of(text).lower() for place in words(text)}


def _is_small_number(span: Span) -> bool:
    return span.kind == "number" and sum(map(str.isdecimal, span.text)) < _MIN_DIGITS


def _rare_names(source: str, counts: Counter[str]) -> list[Span]:
    names = []
    for place in words(source):
        word = place.of(source)
        if word.istitle() and counts[word.lower()] <= _MAX_COUNT_OF_NAME and not starts_sentence(source, place.start):
            names.append(Span(place, word, "name"))
    return names
