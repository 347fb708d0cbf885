"""Putting tags and symbols into an output that was found without them, by where its words attended."""

import re
from collections.abc import Sequence
from typing import NamedTuple, final

from seqlens.core.examples import Candidate
from seqlens.inference.controls.edits import Edit
from seqlens.inference.controls.spans import VERBATIM, Span, blanked
from seqlens.inference.controls.words import Place, occurrences, token_places, words

_TAG_NAME = re.compile(r"<(/?)([\w:.-]+)")
_BLOCK_TAG = re.compile(r"</?(?:br|hr|p|div|li|[uo]l|d[td]|t[dhr]|table|h\d|option|section|title)\b", re.IGNORECASE)
_JOINERS = ("-", ".", ",", "/")


class _Word(NamedTuple):
    place: Place  # in the output
    origins: list[int]  # the offset in the source that each of its tokens attended to, if that is in a word


def removals(source: str, spans: Sequence[Span]) -> list[Edit]:
    """Return the edits that take some spans out of a source, and leave one space where there was any."""
    edits = []
    for place in _runs(source, spans):
        before = source[: place.start]
        after = source[place.end :]
        is_spaced = any(map(str.isspace, place.of(blanked(source, spans))))
        is_spaced |= _BLOCK_TAG.search(place.of(source)) is not None
        is_between_words = before[-1:].isalnum() and after[:1].isalnum() and place.of(source)[0] != "<"
        needs_space = before and after and after[0] not in ".,!?;:" and (is_spaced or is_between_words)
        edits.append(Edit(place, " " if needs_space else ""))
    return edits


def _runs(source: str, spans: Sequence[Span]) -> list[Place]:
    """Return the places of the spans with the spaces around them. Those that then touch are one."""
    runs: list[Place] = []
    for span in spans:
        start = len(source[: span.place.start].rstrip(" "))
        end = len(source) - len(source[span.place.end :].lstrip(" "))
        if runs and start <= runs[-1].end:
            start = runs.pop().start
        runs.append(Place(start, end))
    return runs


@final
class Placement:
    """Finds the place of each span in one output. Pairs of tags stay nested as they were.

    Args:
        source: The source, with the spans.
        spans: What the output lacks, in order.
        candidate: The output.
        origins: The offset in the source of each token that the model read. None if the token is not in it.
    """

    def __init__(self, source: str, spans: Sequence[Span], candidate: Candidate, origins: Sequence[int | None]) -> None:
        self._source = source
        self._spans = spans
        self._output = candidate.text
        self._source_words = _whole_words(blanked(source, spans))
        self._words = [_Word(place, []) for place in _whole_words(candidate.text)]
        token_origins = [origins[position] for position in candidate.source_positions or ()]
        for token, origin in zip(token_places(candidate.text, candidate.tokens), token_origins, strict=False):
            if origin is not None and any(start <= origin < end for start, end in self._source_words):
                for word in self._words:
                    if word.place.overlaps(token):
                        word.origins.append(origin)

    def edits(self) -> list[Edit]:
        """Return an insertion for each span, in the order in which they stand in the output."""
        edits = []
        for index, offset in self._arrange(range(len(self._spans)), Place(0, len(self._output))):
            span = self._spans[index]
            edits.append(Edit(Place(offset, offset), self._spaced(span, offset), span.place.start))
        return edits

    def _arrange(self, indices: range, room: Place) -> list[tuple[int, int]]:
        """Place some neighbouring spans within a part of the output. Return each one's index and offset, in order."""
        groups: list[tuple[Place, list[tuple[int, int]]]] = []
        lone = []
        index = indices.start
        while index < indices.stop:
            partner = self._partner(index, indices.stop)
            if partner is None:
                lone.append(index)
                index += 1
                continue
            content = Place(self._spans[index].place.end, self._spans[partner].place.start)
            place = self._enclosing(content, room, [taken for taken, _ in groups])
            inner = self._arrange(range(index + 1, partner), place)
            groups.append((place, [(index, place.start), *inner, (partner, place.end)]))
            index = partner + 1
        for index in lone:
            offset = _outside(self._point(self._spans[index].place, room), [taken for taken, _ in groups])
            groups.append((Place(offset, offset), [(index, offset)]))
        groups.sort(key=lambda group: (group[0], group[1][0]))
        return [each for _, placed in groups for each in placed]

    def _partner(self, index: int, stop: int) -> int | None:
        """Return the index of the tag that closes a span, if that is an opening tag."""
        opening = _TAG_NAME.match(self._spans[index].text)
        if opening is None or opening[1] or self._spans[index].text.endswith("/>"):
            return None
        depth = 0
        for other in range(index, stop):
            tag = _TAG_NAME.match(self._spans[other].text)
            if tag and tag[2] == opening[2]:
                depth += -1 if tag[1] else 1
            if not depth:
                return other
        return None

    def _enclosing(self, content: Place, room: Place, taken: Sequence[Place]) -> Place:
        """Return the part of the output that stands for a part of the source."""
        inside = [word for word in self._source_words if word.overlaps(content)]
        if len(inside) == len(self._source_words) and not taken:
            if self._source[content.end :].rstrip()[-1:] in ".!?" and self._words:  # the stop was left outside
                return Place(room.start, max(room.start, min(room.end, self._words[-1].place.end)))
            return room
        free = [word for word in self._words if _is_free(word.place, room, taken)]
        if not inside or not free:
            offset = _outside(self._point(content, room), taken)
            return Place(offset, offset)
        for place in occurrences(self._source[inside[0].start : inside[-1].end], self._output, ignore_case=True):
            is_whole = not any(w.start < at < w.end for at in place for w, _ in self._words)
            if is_whole and _is_free(place, room, taken):
                return place

        # The run of words with the most attention inside the part and the least outside it, by Kadane's algorithm.
        best = (0.0, min(free, key=lambda word: self._distance(word.place.start, inside[0].start)).place)
        total = 0.0
        start = 0
        for word in free:
            if total <= 0 or not _is_free(Place(start, word.place.end), room, taken):
                total = 0.0
                start = word.place.start
            votes = [1 if content.start <= origin < content.end else -1 for origin in word.origins]
            total += sum(votes) / max(1, len(votes))
            if total > best[0]:
                best = (total, Place(start, word.place.end))
        return best[1]

    def _point(self, place: Place, room: Place) -> int:
        """Return the offset in the output that stands for a place between the source's words."""
        before = [word for word in self._source_words if word.end <= place.start]
        after = [word for word in self._source_words if word.start >= place.end]
        within = [word for word in self._words if _is_free(word.place, room, [])]
        if not before or not within:
            return room.start
        if not after:
            ends_source = not self._source[place.end :].strip() or self._source[before[-1].end : place.start].strip()
            return room.end if ends_source else within[-1].place.end

        def fit(gap: int) -> tuple[int, float]:
            """Rank a gap by the tokens that attended to their own side of the place, and then by its nearness."""
            left = sum(origin < place.start for word in within[:gap] for origin in word.origins)
            right = sum(origin >= place.end for word in within[gap:] for origin in word.origins)
            return left + right, -self._distance(within[gap - 1].place.end, place.start)

        gap = max(range(1, len(within) + 1), key=fit)
        follows_mark = self._source[before[-1].end : place.start].strip()
        leads_word = self._source[place.start - 1].isspace() and place.end == after[0].start
        if gap < len(within) and (follows_mark or leads_word):
            return within[gap].place.start
        return within[gap - 1].place.end

    def _distance(self, in_output: int, in_source: int) -> float:
        """Return how far two offsets are apart, as shares of the words of their texts."""
        output_share = sum(word.place.start < in_output for word in self._words) / len(self._words)
        return abs(output_share - sum(word.start < in_source for word in self._source_words) / len(self._source_words))

    def _spaced(self, span: Span, offset: int) -> str:
        """Return a span's text with the spaces that it had in the source, unless the output has them there."""
        text = span.text
        before = self._source[span.place.start - 1 : span.place.start]
        after = self._source[span.place.end : span.place.end + 1]
        if span.kind == "tag" and not (before == after == " "):
            return text
        if before == " " and self._output[offset - 1 : offset].strip():
            return f" {text}"
        if after == " " and self._output[offset : offset + 1].isalnum():
            return f"{text} "
        return text


def _whole_words(text: str) -> list[Place]:
    """Return the places of a text's words, of which `grand-père` is one, and so is an address or a placeholder."""
    places: list[Place] = []
    for word in sorted([*words(text), *(Place(*found.span()) for found in VERBATIM.finditer(text))]):
        if places and (word.start < places[-1].end or text[places[-1].end : word.start] in _JOINERS):
            last = places.pop()
            word = Place(last.start, max(last.end, word.end))
        places.append(word)
    return places


def _is_free(place: Place, room: Place, taken: Sequence[Place]) -> bool:
    crosses = any(place.overlaps(other) for other in taken)
    return room.start <= place.start and place.end <= room.end and not crosses


def _outside(offset: int, taken: Sequence[Place]) -> int:
    return next((place.end for place in taken if place.start < offset < place.end), offset)
