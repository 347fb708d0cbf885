"""Changing a source before a search and an output after it, so that tokens and positions still fit their texts."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, final

from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.words import SPACE_MARK
from seqlens.inference.controls.words import Place, token_places


class Edit(NamedTuple):
    """New text for a place. In an output, `origin` is the offset in the source that the text comes from."""

    place: Place
    text: str
    origin: int | None = None


def source_places(source: str, prefix: str, prediction: Prediction) -> list[Place]:
    """Return where each of a prediction's source tokens stands in the source. The prefix's are before 0."""
    places = token_places(prefix + source, prediction.source_tokens)
    return [Place(start - len(prefix), end - len(prefix)) for start, end in places]


@final
class Rewrite:
    """An example with some edits to its source, and the way back from its outputs to the example as it was.

    Args:
        example: The input as it was, without the prefix.
        prediction: The model's answer to that, which has its tokens.
        prefix: What the model reads before each source.
        edits: Changes to places that do not overlap.

    Attributes:
        example: The input with the edits made.
    """

    def __init__(self, example: Example, prediction: Prediction, prefix: str, edits: Iterable[Edit]) -> None:
        self._original = example
        self._prediction = prediction
        self._prefix = prefix
        self._edits = sorted(edits)
        source = example.source
        for place, text, _ in reversed(self._edits):
            source = source[: place.start] + text + source[place.end :]
        self.example = replace(example, source=source)

    def restored(self, found: Prediction, outputs: Iterable[tuple[Candidate, Sequence[Edit]]]) -> Prediction:
        """Return the prediction for the original example, from some of the candidates found and the edits to each."""
        source = self._original.source
        places = source_places(source, self._prefix, self._prediction)
        ends = [place.end for place in places]

        def token_at(offset: int) -> int:
            return min(bisect_right(ends, offset), len(ends) - 1)

        def cuts(edit: Edit) -> list[tuple[int, int]]:
            """Cut a copy as the source was cut, so that the lengths of the two can still be compared."""
            if edit.origin is None:
                return []
            text = edit.text.lstrip()
            inside = []
            if source.startswith(text.rstrip(), edit.origin):
                inside = [start for start, end in places if edit.origin < start < end <= edit.origin + len(text)]
            shift = len(edit.text) - len(text) - edit.origin
            return [(0, token_at(edit.origin)), *((start + shift, token_at(start)) for start in inside)]

        positions = []
        for index, place in enumerate(source_places(self.example.source, self._prefix, found)):
            if place.start >= len(self.example.source.rstrip()):  # a feature, or the end token
                positions.append(max(0, len(ends) - len(found.source_tokens) + index))
            else:
                positions.append(token_at(self.original_offset(place.start)))

        candidates = []
        for candidate, edits in outputs:
            if candidate.source_positions is not None:
                candidate = replace(candidate, source_positions=[positions[old] for old in candidate.source_positions])
            # From the right, so that the places still hold. Of insertions at one place, the first ends up first.
            for edit in sorted(edits, key=lambda edit: edit.place)[::-1]:
                candidate = edited(candidate, edit, cuts(edit))
            candidates.append(candidate)
        original = self._prediction
        return replace(found, candidates=candidates, source_tokens=original.source_tokens, twins=original.twins)

    def original_offset(self, offset: int) -> int:
        """Return the offset in the original source that one in the rewritten source comes from."""
        for place, text, _ in self._edits:
            if offset < place.start:
                break
            if offset < place.start + len(text):
                return place.start
            offset += place.end - place.start - len(text)
        return offset


def edited(candidate: Candidate, edit: Edit, cuts: Sequence[tuple[int, int]] = ()) -> Candidate:
    """Make an edit to a candidate. The first new token has the probability of those that it replaces.

    Args:
        candidate: An output.
        edit: The change to its text.
        cuts: For each new token, its offset in the edit's text and its source position. By default there is one.
    """
    start, end = edit.place
    text = candidate.text[:start] + edit.text + candidate.text[end:]
    places = token_places(candidate.text, candidate.tokens)
    first = sum(place.end <= start for place in places)
    last = max(first, sum(place.start < end for place in places))
    while first and candidate.tokens[first - 1] == SPACE_MARK:
        first -= 1

    # The replaced tokens may reach beyond the edit.
    written = [place for place in places[first:last] if place.start < place.end]
    new_start = min([start, *(place.start for place in written)])
    new_end = start + len(edit.text) + max([end, *(place.end for place in written)]) - end
    bounds = [new_start, *(start + offset for offset, _ in cuts[1:]), new_end]
    tokens = [text[left:right].strip() for left, right in pairwise(bounds)]
    following = candidate.tokens[last:]
    if any(token.startswith(SPACE_MARK) for token in candidate.tokens):
        tokens = [_marked(token, text, offset) for token, offset in zip(tokens, bounds, strict=False)]
        following[:1] = [_marked(token, text, new_end) for token in following[:1]]

    confidences = candidate.confidences
    if confidences:
        own = [math.prod(confidences[first:last], start=1.0)] + [1.0] * (len(tokens) - 1)
        confidences = [*confidences[:first], *own, *confidences[last:]]
    positions = candidate.source_positions
    if positions is not None:
        own_positions = [position for _, position in cuts] or [[*positions, 0][first]]
        positions = [*positions[:first], *own_positions, *positions[last:]]
    tokens = [*candidate.tokens[:first], *tokens, *following]
    return replace(candidate, text=text, tokens=tokens, confidences=confidences, source_positions=positions)


def _marked(token: str, text: str, offset: int) -> str:
    """Return a subword with the mark of a space if it begins a word at this offset, and without it if not."""
    begins_word = offset == 0 or " " in text[offset - 1 : offset + 1]
    return SPACE_MARK * begins_word + token.removeprefix(SPACE_MARK)
