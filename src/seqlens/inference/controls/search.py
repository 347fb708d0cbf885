"""The search that every answer goes through: sentences, then the lexicon, the glossary and copy-through."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, final

from seqlens.core.examples import Example, Prediction
from seqlens.core.predictor import SearchOptions
from seqlens.inference.controls.copy_through import CopyThrough
from seqlens.inference.controls.edits import source_places
from seqlens.inference.controls.glossary import unmet
from seqlens.inference.controls.joining import join
from seqlens.inference.controls.lexicon import certain
from seqlens.inference.controls.main import Controls
from seqlens.inference.controls.sentences import split_sentences
from seqlens.inference.controls.spans import VERBATIM
from seqlens.inference.controls.stand_ins import Search
from seqlens.inference.controls.tasks import Request, Task, ask, run, together
from seqlens.inference.controls.term_search import TermSearch
from seqlens.inference.diagnostics import Diagnostics
from seqlens.inference.searcher import Searcher
from seqlens.metrics.confidence import ConfidenceModel
from seqlens.metrics.evidence import RIVALS

if TYPE_CHECKING:
    from seqlens.inference.answering import Answering

_MAX_PENALTY_WITH_TERMS = 0.5  # under a higher length penalty filler pays, since it thins out an unlikely term's cost


class Answer(NamedTuple):
    """A prediction, with the model's own for each sentence that it was asked about."""

    prediction: Prediction
    searched: list[tuple[Example, Prediction]]


@final
class ControlledSearch:
    """One call's search.

    Args:
        model: The model.
        options: How to search.
        controls: What the user asks of the outputs.
        confidence: What gives each output its confidence, if that is wanted.
        diagnostics: Is told of what should be in an output and is not.
    """

    def __init__(
        self,
        model: "Answering",
        options: SearchOptions,
        controls: Controls,
        confidence: ConfidenceModel | None,
        diagnostics: Diagnostics,
    ) -> None:
        self._model = model
        self._options = options if confidence is None else replace(options, rivals=RIVALS)
        self._count = max(options.nbest, self._options.rivals)
        self._controls = controls
        self._confidence = confidence
        self._diagnostics = diagnostics

        self._search: Search = ask
        if controls.glossary is not None:
            writes_words = model.predictor.target_units == "words"
            terms = TermSearch(controls.glossary, model.prefix, model.known_words, options.nbest, writes_words)
            self._search = terms.search
        self._copy_through = None
        if model.translates:
            self._copy_through = CopyThrough(self._search, model.prefix, model.known_words, model.copied_kinds)

    def answers(self, examples: Sequence[Example]) -> list[Answer]:
        """Answer examples that have a source and no prefix."""
        if self._controls.is_empty and self._copy_through is None:  # one word may take less than a millisecond
            found = self._model.predictor.search(list(map(self._model.prefixed, examples)), self._options)
            return [
                Answer(each, [(example, each)]) for example, each in zip(examples, self._judged(found), strict=True)
            ]
        return run(together([self._answer(example) for example in examples]), self._serve)

    def _answer(self, example: Example) -> Task[Answer]:
        listed = self._look_up(example)
        if listed is not None:
            return listed
        places = split_sentences(example.source) if self._controls.split_sentences else []
        if len(places) < 2:
            return (yield from self._answer_sentence(example))

        sentences = [replace(example, source=place.of(example.source)) for place in places]
        parts = yield from together([self._answer_part(sentence) for sentence in sentences])
        is_chance = self._confidence is not None and self._confidence.calibration.measure == "accuracy"
        joined = join(example.source, places, [part.prediction for part in parts], self._count, is_chance)
        return Answer(joined, [pair for part in parts for pair in part.searched])

    def _answer_part(self, sentence: Example) -> Task[Answer]:
        listed = self._look_up(sentence)
        if listed is not None:
            return listed
        if not any(map(str.isalpha, VERBATIM.sub("", sentence.source))):  # such as a line of dashes, or a tag
            return Answer(certain(sentence, [sentence.source], self._model.predictor), [])
        return (yield from self._answer_sentence(sentence))

    def _look_up(self, example: Example) -> Answer | None:
        lexicon = self._controls.lexicon
        listed = None if lexicon is None else lexicon.look_up(example)
        if listed is None:
            return None
        return Answer(replace(listed, candidates=listed.candidates[: self._count]), [])

    def _answer_sentence(self, example: Example) -> Task[Answer]:
        glossary = self._controls.glossary
        matches = [] if glossary is None else glossary.matches(example.source)
        found = yield from self._search(example, ())
        if self._copy_through is not None:
            found, lost = yield from self._copy_through.mend(example, found, [match.place for match in matches])
            self._diagnostics.note_lost(lost, example.line)
        if found.candidates:
            missing = [match.place.of(example.source) for match in unmet(matches, found.text)]
            self._diagnostics.note_missing_terms(missing, example.line)
        (found,) = self._judged([replace(found, candidates=found.candidates[: self._count])])
        return Answer(found, [(example, found)])

    def _judged(self, predictions: list[Prediction]) -> list[Prediction]:
        if self._confidence is None:
            return predictions
        return self._confidence.judge(predictions, self._count)

    def _serve(self, requests: list[Request]) -> list[Prediction]:
        predictor = self._model.predictor
        found: dict[Request, Prediction] = {}
        plain = [request for request in requests if not request.terms]
        if plain:
            examples = [self._model.prefixed(request.example) for request in plain]
            found.update(zip(plain, predictor.search(examples, self._options), strict=True))
        forced = [request for request in requests if request.terms]
        if forced:
            assert isinstance(predictor, Searcher)
            examples = [self._model.prefixed(request.example) for request in forced]
            terms = [[term.spellings for term in request.terms] for request in forced]
            positions = [self._positions(request, predictor) for request in forced]
            penalty = self._options.length_penalty
            if penalty is None:
                penalty = predictor.config.length_penalty
            lowered = min(penalty, _MAX_PENALTY_WITH_TERMS)
            results = predictor.search_with_terms(
                examples, terms, replace(self._options, length_penalty=lowered), positions
            )
            found.update(zip(forced, (_rescaled(each, penalty - lowered) for each in results), strict=True))
        return [found[request] for request in requests]

    def _positions(self, request: Request, predictor: Searcher) -> list[list[int]]:
        """Return the source tokens that each term of a request stands for."""
        labels = predictor.tokenizers.source_labels(self._model.prefixed(request.example))
        places = source_places(request.example.source, self._model.prefix, Prediction([], labels))
        return [
            [position for position, place in enumerate(places) if term.place and place.overlaps(term.place)]
            for term in request.terms
        ]


def _rescaled(prediction: Prediction, more_penalty: float) -> Prediction:
    """Give the best output the score that a higher length penalty would. The others change alike, to keep the order."""
    if not prediction.candidates:
        return prediction
    factor = (len(prediction.candidates[0].tokens) + 1) ** more_penalty
    return replace(prediction, candidates=[replace(each, score=each.score / factor) for each in prediction.candidates])
