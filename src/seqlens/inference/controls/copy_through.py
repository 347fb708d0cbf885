"""Making numbers, addresses, placeholders, tags and strange names come through a translation as they were typed.

Nothing is done unless the model's own output lacks one. Many models are meant to change such text, so each step first
looks for a sign that this one knew what it was doing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seqlens.core.copied_kinds import UNREADABLE
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.inference.controls.doubt import is_translated
from seqlens.inference.controls.edits import Rewrite, source_places
from seqlens.inference.controls.known_words import KnownWords
from seqlens.inference.controls.placement import Placement, removals
from seqlens.inference.controls.spans import VERBATIM, Span, blanked, find_spans, locate
from seqlens.inference.controls.stand_ins import Search, Slot, StandIns
from seqlens.inference.controls.tasks import Task, Term, together
from seqlens.inference.controls.words import Place, count_words

_MIN_WORD_RATIO = 0.5  # of an output to its source; a summary or an answer is shorter
_MAX_SPANS = 40
# Each missing span takes several searches of the whole source, so mending a document in full could take many seconds.
_MAX_SENTENCE_WORDS = 100
_MAX_MISSING_IN_DOCUMENT = 2
_MAX_SMALL_DIGITS = 2
_SURE = 0.7  # the least probability of any token of an output


@dataclass(frozen=True)
class CopyThrough:
    """Mends the outputs of one model.

    Attributes:
        search: What searches for an input, with any glossary.
        prefix: What the model reads before each source.
        known_words: The model's, if it is one of seqlens's own. Only such a model can be made to write a term.
        kinds: The kinds of spans that are put back.
    """

    search: Search
    prefix: str
    known_words: KnownWords | None
    kinds: frozenset[str]

    def mend(self, example: Example, found: Prediction, exempt: Sequence[Place]) -> Task[tuple[Prediction, list[str]]]:
        """Return the prediction with the spans that it had lost, and the texts of those that are still missing.

        Args:
            example: An input, without the prefix.
            found: The model's answer to it.
            exempt: The places in the source that a glossary has a word for.
        """
        spans = self._spans(example, found, exempt)
        places = locate(spans, found.text)
        missing = [span for span, place in zip(spans, places, strict=True) if place is None]
        if not missing or (self.known_words is not None and self.known_words.spells_numbers_out):
            return found, []
        if _has_nothing_to_translate(example.source, spans):
            return _as_typed(example, found), []
        markup = [span for span in spans if span.is_markup]
        lacks_markup = any(span.is_markup for span in missing)
        if not lacks_markup and not _is_translation(example, found):
            return found, []
        if len(spans) > _MAX_SPANS:
            return found, [span.text for span in missing]
        if self._is_sure(found) and not any(_is_foreign(span, found) for span in missing):
            return (yield from self._carry_if_willing(example, found, spans, missing)), []
        if not lacks_markup:
            return (yield from self._carry(self._stand_ins(example, found), spans))

        # Markup is put in as a whole, since one tag may have come through and its partner not.
        rewrite = Rewrite(example, found, self.prefix, removals(example.source, markup))
        plain = rewrite.example
        exempt_texts = {place.of(example.source) for place in exempt}
        answer = yield from self.search(plain, ())
        if not answer.text:
            return found, [span.text for span in missing]
        if not _is_translation(plain, answer):  # the first output tells nothing, since markup may have garbled it
            return found, []
        rest = [span for span in self._spans(plain, answer, ()) if not span.is_markup]
        rest = [span for span in rest if not any(span.text in text for text in exempt_texts)]
        lost: list[str] = []
        missing = [span for span, place in zip(rest, locate(rest, answer.text), strict=True) if place is None]
        if self._is_sure(answer) and not any(_is_foreign(span, answer) for span in missing):
            answer = yield from self._carry_if_willing(plain, answer, rest, missing)
        else:
            answer, lost = yield from self._carry(self._stand_ins(plain, answer), rest)
        return self._with_markup(example, rewrite, answer, markup), lost

    def _spans(self, example: Example, found: Prediction, exempt: Sequence[Place]) -> list[Span]:
        if not found.candidates:
            return []
        spans = find_spans(example.source, found.text, found.unknown, self.known_words)
        spans = [span for span in spans if not any(span.place.overlaps(place) for place in exempt)]
        if UNREADABLE not in self.kinds:
            return [span for span in spans if span.kind in self.kinds]
        unknown = list(filter(None, map(str.strip, found.unknown)))
        return [span for span in spans if any(token in span.text for token in unknown)]

    def _is_sure(self, found: Prediction) -> bool:
        return self.known_words is not None and min(found.candidates[0].confidences, default=0) >= _SURE

    def _stand_ins(self, example: Example, found: Prediction) -> StandIns:
        names = self.known_words.shared_names if self.known_words else []
        can_force = self.known_words is not None and not _is_document(example)
        return StandIns(example, found, self.prefix, names, can_force, self.search)

    def _carry_if_willing(
        self, example: Example, found: Prediction, spans: Sequence[Span], missing: Sequence[Span]
    ) -> Task[Prediction]:
        """Mend an output that the model is sure of, as one is whose job is to strip tags or to hide names.

        That is done only for a small or garbled number and an unknown name, and only if the model carries another
        number or name in the same place without being made to.
        """
        typed_numbers = set(re.findall(r"\d+", example.source))
        has_other_number = not typed_numbers.issuperset(re.findall(r"\d+", found.text))

        def is_suspect(span: Span) -> bool:
            if span.kind == "number":
                return has_other_number or len(span.text) <= _MAX_SMALL_DIGITS
            return span.kind == "name" and not set(span.text).isdisjoint("".join(found.unknown))

        stand_ins = replace(self._stand_ins(example, found), can_force=False, is_strict=True)
        mended, _ = yield from self._carry(
            stand_ins, [span for span in spans if span not in missing or is_suspect(span)]
        )
        return mended

    def _carry(self, stand_ins: StandIns, spans: Sequence[Span]) -> Task[tuple[Prediction, list[str]]]:
        """Search again with stand-ins for the spans that are lost."""
        found = stand_ins.prediction
        places = dict(zip(spans, locate(spans, found.text), strict=True))
        missing = [span for span, place in places.items() if place is None]
        if len(missing) > _MAX_MISSING_IN_DOCUMENT and _is_document(stand_ins.example):
            return found, [span.text for span in missing]
        verdicts = yield from together([_is_lost(span, stand_ins) for span in missing])
        lost = [span for span, is_lost in zip(missing, verdicts, strict=True) if is_lost]
        if not lost:
            return found, []

        present = {span: place for span, place in places.items() if place is not None}
        wanted = [*lost, *present]

        def is_good(output: str) -> bool:
            return all(locate(wanted, output))

        # The stand-ins for the lost spans may make the model lose others, which then need stand-ins too.
        kept = [Term((place.of(found.text),)) for place in present.values()]
        mended = yield from stand_ins.carry(_slots(lost), is_good, kept)
        if mended is None and present:
            mended = yield from stand_ins.carry(_slots(wanted), is_good)
        if mended is None:
            return found, [span.text for span in lost]
        return mended, []

    def _with_markup(self, example: Example, rewrite: Rewrite, found: Prediction, markup: Sequence[Span]) -> Prediction:
        origins: list[int | None] = []
        for place in source_places(rewrite.example.source, self.prefix, found):
            origins.append(rewrite.original_offset(place.start) if 0 <= place.start < place.end else None)
        outputs = [(each, Placement(example.source, markup, each, origins).edits()) for each in found.candidates]
        return rewrite.restored(found, outputs)


def _is_document(example: Example) -> bool:
    return count_words(example.source) > _MAX_SENTENCE_WORDS


def _is_translation(example: Example, found: Prediction) -> bool:
    """Return whether an output says all of its input again, as far as can be told."""
    output_words = _count_letter_words(found.text)
    return output_words > 0 and output_words >= _MIN_WORD_RATIO * _count_letter_words(example.source)


def _has_nothing_to_translate(source: str, spans: Sequence[Span]) -> bool:
    """Return whether a source is only spans, of which none could be a word or a sum."""
    numbers = [span.text for span in spans if span.kind == "number"]
    if len(numbers) > 1 or any(len(number) <= _MAX_SMALL_DIGITS for number in numbers):
        return False
    return not any(span.kind == "name" for span in spans) and not any(map(str.isalnum, blanked(source, spans)))


def _as_typed(example: Example, found: Prediction) -> Prediction:
    positions = None if found.candidates[0].source_positions is None else [0]
    return replace(found, candidates=[Candidate(example.source, 0.0, 0.0, [example.source], [1.0], positions, False)])


def _slots(spans: Sequence[Span]) -> list[Slot]:
    return [Slot(span.place, span.text, span.is_number) for span in spans]


def _is_foreign(span: Span, found: Prediction) -> bool:
    """Return whether a span has a sign that training never showed, so that changing it cannot be the model's job."""
    signs = [token.strip() for token in found.unknown if not any(map(str.isalnum, token))]
    return any(sign and sign in span.text for sign in signs)


def _count_letter_words(text: str) -> float:
    return count_words("".join(character for character in VERBATIM.sub(" ", text) if not character.isdecimal()))


def _is_lost(span: Span, stand_ins: StandIns) -> Task[bool]:
    if not span.may_be_translated:
        return True
    if span.text == "1":  # its word is often the article, which every output has
        return False
    if not _count_letter_words(blanked(stand_ins.example.source, [span])):  # it is there to be converted
        return False
    return not (yield from is_translated(span, stand_ins))
