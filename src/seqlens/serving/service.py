"""What the model does for a request: from checked JSON to the JSON of its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from pydantic_core import to_json

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import only_errors
from seqlens.core.predictor import SearchOptions
from seqlens.data.readers import input_parts
from seqlens.inference.answering import Answering, answer_as_json
from seqlens.inference.controls import Controls
from seqlens.inference.review import is_unsure
from seqlens.live import LivePage
from seqlens.serving.batching import Task
from seqlens.serving.inputs import read_inputs
from seqlens.serving.limits import GivenInput, Limits
from seqlens.serving.logs import QuietDiagnostics, WarningLog
from seqlens.serving.schemas import PredictRequest, ViewRequest


class _Question(NamedTuple):
    """One input, with those options of its request that make no difference to the search."""

    given: GivenInput
    nbest: int | None
    min_confidence: float | None


class Service:
    """Makes tasks of requests. That is quick, and the tasks run later, on the model's thread.

    Args:
        model: The model that answers.
        options: The options of the search, where a request gives none.
        controls: The lexicon and the glossary, and whether sentences are split where a request does not say.
        limits: The most that a request may ask for.
    """

    def __init__(self, model: Answering, options: SearchOptions, controls: Controls, limits: Limits) -> None:
        self.model = model
        self.limits = limits
        self.parts = input_parts(model.columns)
        self.page = LivePage(model)
        self.warnings = WarningLog()
        self._options = options
        self._controls = controls
        self._inputs_answered = 0

    def try_out(self) -> None:
        """Answer one input, so that unsuitable defaults fail at the start and the first client waits for no set-up."""
        examples, _ = read_inputs([["a"] * len(self.parts)], self.model)
        self.model.answer(examples, self._options, QuietDiagnostics(), True, self._controls)

    def predict_task(self, request: PredictRequest) -> Task:
        """Return the task that gives the JSON of each output, or raise a `SeqlensError` if the request is at fault."""
        if request.min_confidence is not None:
            self.model.require_confidence()
        options = self._options_for(request)
        splits = self._controls.split_sentences
        if request.split_sentences is not None:
            splits = request.split_sentences
        work = self.limits.checked_work(request.inputs, options, splits)
        questions = [_Question(given, request.nbest, request.min_confidence) for given in request.inputs]
        return Task(_Search(self, options, splits), questions, work)

    def view_task(self, request: ViewRequest) -> Task:
        """Return the task that gives the JSON of the live page's view."""
        options = replace(self._options, beam=request.beam or self._options.beam)
        work = self.limits.checked_work([request.input], options, self._controls.split_sentences)
        return Task(partial(self._view, options, request.removed), [request.input], work)

    def answer(self, questions: Sequence[_Question], options: SearchOptions, split_sentences: bool) -> list[bytes]:
        """Return the JSON of the output for each question of a batch."""
        controls = self._controls_for(split_sentences)
        inputs = [question.given for question in questions]
        examples, problems = read_inputs(inputs, self.model, first_number=self._inputs_answered + 1)
        diagnostics = self.warnings.diagnostics
        with only_errors():
            predictions = self.model.answer(examples, options, diagnostics, True, controls)
        for row, problem in problems.items():
            diagnostics.problem(examples[row].line, problem)
            predictions[row] = Prediction([], problem=problem)
        self._inputs_answered += len(questions)
        self.warnings.flush_if_due()
        return [_output(*row) for row in zip(questions, examples, predictions, strict=True)]

    def _options_for(self, request: PredictRequest) -> SearchOptions:
        given = request.model_dump(include={"beam", "nbest", "length_penalty", "no_repeat", "min_length"})
        changes = {name: value for name, value in given.items() if value is not None}
        if request.nbest and self._options.beam and not request.beam:
            changes["beam"] = max(self._options.beam, request.nbest)  # as the model's own default is widened
        if not changes:
            return self._options
        return replace(self._options, **changes)

    def _controls_for(self, split_sentences: bool) -> Controls:
        if split_sentences == self._controls.split_sentences:
            return self._controls
        Controls.of(self.model, split_sentences=split_sentences)  # refuses what this model cannot do
        return replace(self._controls, split_sentences=split_sentences)

    def _view(self, options: SearchOptions, removed: Sequence[str], inputs: list[GivenInput]) -> list[bytes]:
        (example,), problems = read_inputs(inputs, self.model)
        if problems:
            raise SeqlensError(f"The input has {problems[0]}.")
        with only_errors():
            return [_json(self.page.view(example, options, removed, self._controls))]


@dataclass(frozen=True)
class _Search:
    """A way to search. Those of two requests are equal if their inputs can share a batch."""

    service: Service
    options: SearchOptions
    split_sentences: bool

    def __call__(self, questions: list[_Question]) -> list[bytes]:
        return self.service.answer(questions, self.options, self.split_sentences)


def _output(question: _Question, example: Example, prediction: Prediction) -> bytes:
    is_withheld = is_unsure(prediction, question.min_confidence)
    return _json(answer_as_json(example, prediction, question.nbest, is_withheld))


def _json(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")
