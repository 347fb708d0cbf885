"""A user's glossary: terms, with the words that must stand for them in an output."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, final

from seqlens.core.examples import Example
from seqlens.inference.controls.spans import VERBATIM
from seqlens.inference.controls.tasks import Spellings
from seqlens.inference.controls.words import Place, occurrences, starts_sentence, words_and_marks

_APOSTROPHES = str.maketrans("’", "'")


class Match(NamedTuple):
    """A term where a source has it, with its renderings, of which the output needs any one."""

    place: Place
    renderings: Spellings


@final
class Glossary:
    """Finds terms in sources as whole words, the longest first.

    A term's small letters match capitals too, so `dog` matches `Dog`. Its capitals match only capitals, so `Bill`
    does not match `bill`.
    """

    def __init__(self, entries: Iterable[Example]) -> None:
        self._renderings: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._lengths: dict[str, set[int]] = defaultdict(set)  # of the terms that begin with each word
        for entry in entries:
            parts = _parts(entry.source, words_and_marks(entry.source))
            if parts and entry.target:
                key = tuple(part.lower() for part in parts)
                self._renderings[key]["".join(parts)].append(entry.target)
                self._lengths[key[0]].add(len(key))

    def matches(self, source: str) -> list[Match]:
        """Return the terms of a source, in order. None overlaps another."""
        places = words_and_marks(source)
        parts = _parts(source, places)
        small = [part.lower() for part in parts]
        found = []
        for first, word in enumerate(small):
            for length in self._lengths.get(word, ()):
                last = first + length
                by_spelling = self._renderings.get(tuple(small[first:last])) if last <= len(parts) else None
                renderings = _fitting(by_spelling or {}, "".join(parts[first:last]))
                if renderings:
                    found.append(Match(Place(places[first].start, places[last - 1].end), renderings))
        # A word inside a placeholder, an address or a tag is no term.
        verbatim = [Place(*span.span()) for span in VERBATIM.finditer(source)] if found else []
        found = [match for match in found if not any(_cuts_into(match.place, place) for place in verbatim)]
        kept: list[Match] = []
        for match in sorted(found, key=lambda match: match.place.start - match.place.end):
            if not any(match.place.overlaps(other.place) for other in kept):
                kept.append(match)
        return sorted(kept)


def unmet(matches: Sequence[Match], output: str) -> list[Match]:
    """Return the terms that an output lacks. A term that the source has twice is needed twice."""
    output = output.translate(_APOSTROPHES)
    options = {match: _places(match, output) for match in matches}
    taken: list[Place] = []
    missing = []
    # Long renderings choose first, since they may hold short ones, and then the terms that have least choice.
    for match in sorted(matches, key=lambda match: (-min(map(len, match.renderings)), len(options[match]))):
        free = [place for place in options[match] if not any(map(place.overlaps, taken))]
        taken += free[:1]
        if not free:
            missing.append(match)
    return sorted(missing)


def capitalized(rendering: str) -> str:
    """Return a rendering as it begins a sentence. One with capitals of its own, such as `iPhone`, does not change."""
    if re.split(r"\s", rendering)[0].islower():
        return rendering[0].upper() + rendering[1:]
    return rendering


def spellings(match: Match, source: str) -> Spellings:
    """Return the ways in which a search may write a term: with a capital too, if the source's has one or could."""
    if match.place.of(source)[0].isupper() or starts_sentence(source, match.place.start):
        return tuple(dict.fromkeys([*match.renderings, *map(capitalized, match.renderings)]))
    return match.renderings


def _cuts_into(term: Place, whole: Place) -> bool:
    return term.overlaps(whole) and not (term.start <= whole.start and whole.end <= term.end)


def _places(match: Match, output: str) -> list[Place]:
    forms = dict.fromkeys([*match.renderings, *map(capitalized, match.renderings)])
    return [place for form in forms for place in occurrences(form.translate(_APOSTROPHES), output)]


def _parts(text: str, places: Sequence[Place]) -> list[str]:
    return [place.of(text).translate(_APOSTROPHES) for place in places]


def _fitting(by_spelling: dict[str, list[str]], typed: str) -> Spellings:
    """Return the renderings of the entry that is spelled as typed, or else of those whose capitals are."""
    if typed in by_spelling:
        return tuple(dict.fromkeys(by_spelling[typed]))
    renderings = []
    for spelling, own in by_spelling.items():
        if all(not listed.isupper() or listed == letter for listed, letter in zip(spelling, typed, strict=False)):
            renderings += own
    return tuple(dict.fromkeys(renderings))
