"""Searching for outputs that hold a glossary's terms, with any model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.inference.controls.edits import Edit, edited
from seqlens.inference.controls.glossary import Glossary, Match, capitalized, spellings, unmet
from seqlens.inference.controls.known_words import KnownWords
from seqlens.inference.controls.stand_ins import Slot, StandIns
from seqlens.inference.controls.tasks import Task, Term, ask
from seqlens.inference.controls.words import Place, occurrences, starts_sentence


@dataclass(frozen=True)
class TermSearch:
    """Searches plainly first, and tries harder only where the best output lacks a term.

    Attributes:
        glossary: The terms.
        prefix: What the model reads before each source.
        known_words: The model's, if it is one of seqlens's own. Only such a model can be made to write a term.
        nbest: How many candidates are wanted.
        writes_words: Whether the model's outputs are sentences, in which a name can stand in for a term.
    """

    glossary: Glossary
    prefix: str
    known_words: KnownWords | None
    nbest: int
    writes_words: bool

    def search(self, example: Example, also: Sequence[Term] = ()) -> Task[Prediction]:
        """Return outputs with the example's terms and `also` some others. Failing that, return the plain ones."""
        matches = self.glossary.matches(example.source)
        terms = [*(Term(spellings(match, example.source), match.place) for match in matches), *also]
        plain = yield from ask(example, terms if also else ())
        if not matches or not plain.candidates:
            return plain

        found = _with_terms(plain, matches)
        if found is not None:
            if len(found.candidates) < min(self.nbest, len(plain.candidates)) and self.known_words and not also:
                return _filled(found, _with_terms((yield from ask(example, terms)), matches))
            return found
        if also:
            return plain

        # A model has no sense of where a token belongs that it has never written, but it has of a stand-in.
        strange = [match for match in matches if not self._can_write(match, example)]
        if strange and self.writes_words:
            found = yield from self._by_stand_ins(example, plain, matches, strange)
        if found is None and self.known_words:
            found = _with_terms((yield from ask(example, terms)), matches)
        return found or plain

    def _can_write(self, match: Match, example: Example) -> bool:
        known_words = self.known_words
        return known_words is not None and any(known_words.can_write(each, example) for each in match.renderings)

    def _by_stand_ins(
        self, example: Example, plain: Prediction, matches: Sequence[Match], strange: Sequence[Match]
    ) -> Task[Prediction | None]:
        def is_good(output: str) -> bool:
            return not unmet(matches, output)

        names = self.known_words.shared_names if self.known_words else []
        stand_ins = StandIns(example, plain, self.prefix, names, can_force=self.known_words is not None)
        lacking = [match for match in unmet(matches, plain.text) if match in strange]
        for carried in dict.fromkeys([tuple(lacking or strange), tuple(strange)]):
            slots = [Slot(match.place, _rendering(match, example.source)) for match in carried]
            found = None
            if self.known_words is None:  # a large model copies the rendering itself, and makes the rest agree with it
                found = yield from stand_ins.carry_as_typed(slots, is_good)
            if found is None:
                kept = [Term(spellings(match, example.source)) for match in matches if match not in carried]
                found = yield from stand_ins.carry(slots, is_good, kept)
            if found is not None:
                return found
        return None


def _rendering(match: Match, source: str) -> str:
    if match.place.of(source)[0].isupper() and starts_sentence(source, match.place.start):
        return capitalized(match.renderings[0])
    return match.renderings[0]


def _with_terms(prediction: Prediction, matches: Sequence[Match]) -> Prediction | None:
    """Keep the candidates that hold the terms, or return None if the best does not."""
    candidates = [_recased(candidate, matches) for candidate in prediction.candidates]
    if not candidates or unmet(matches, candidates[0].text):
        return None
    return replace(prediction, candidates=[each for each in candidates if not unmet(matches, each.text)])


def _recased(candidate: Candidate, matches: Sequence[Match]) -> Candidate:
    """Give a rendering the glossary's capitals, where the model has written it with others."""
    for match in unmet(matches, candidate.text):
        text = candidate.text
        for rendering in match.renderings:
            right = {*occurrences(rendering, text), *occurrences(capitalized(rendering), text)}
            wrong: list[Place] = [at for at in occurrences(rendering, text, ignore_case=True) if at not in right]
            if wrong:
                candidate = edited(candidate, Edit(wrong[0], rendering))
                break
    return candidate


def _filled(found: Prediction, more: Prediction | None) -> Prediction:
    """Add the candidates of a second search. They go last, so that the best does not depend on `nbest`."""
    texts = {candidate.text for candidate in found.candidates}
    others = [candidate for candidate in (more.candidates if more else ()) if candidate.text not in texts]
    return replace(found, candidates=[*found.candidates, *others])
