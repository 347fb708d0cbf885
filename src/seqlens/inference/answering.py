"""From a user's inputs to a model's answers. `Model` and `ExportedModel` both go this way, and it needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seqlens.core.entry import entry_point
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.option_names import option, reading_option
from seqlens.core.predictor import Predictor, SearchOptions, TextModel
from seqlens.data.readers import Columns, Data, Input, ReadOptions, parse_inputs
from seqlens.data.readers.options import read_options
from seqlens.inference.controls import NO_CONTROLS, Controls
from seqlens.inference.controls.known_words import KnownWords
from seqlens.inference.controls.main import why_unsuited
from seqlens.inference.controls.search import Answer, ControlledSearch
from seqlens.inference.controls.sentences import split_sentences
from seqlens.inference.diagnostics import Diagnostics
from seqlens.inference.review import Review
from seqlens.inference.searcher import Searcher
from seqlens.metrics.confidence import ConfidenceModel

_USUAL_READING = ReadOptions()


class Answering(ABC):
    """A predictor with what is known of its inputs and its confidence.

    Attributes:
        predictor: What searches for the outputs.
        path: The model's folder, or its name on a hub.
        prefix: Text that goes before each source.
    """

    predictor: Predictor
    path: Path
    prefix: str = ""

    @property
    @abstractmethod
    def columns(self) -> Columns:
        """The columns of the training data, or those of plain pairs where they are not known."""

    @property
    @abstractmethod
    def confidence_model(self) -> ConfidenceModel | None:
        """What gives an output its confidence, if the model's scores allow one."""

    @property
    @abstractmethod
    def expected_lengths(self) -> ExpectedLengths:
        """What training showed, for warnings."""

    def held_out(self) -> list[Example]:
        """Return the examples that training held out, if the model's folder has them."""
        return []

    @property
    @abstractmethod
    def copied_kinds(self) -> frozenset[str]:
        """The kinds of text that copy-through puts back."""

    @property
    def translates(self) -> bool:
        """Whether the model may be one that says a sentence again, and so should keep its numbers and the like."""
        columns = self.columns
        if self.predictor.target_units != "words" or columns.own_target or columns.second_source is not None:
            return False
        # A ratio of 0 records that a longer source did not mean a longer target, as with dates, sums and summaries.
        return (
            bool(self.copied_kinds) and self.predictor.source_units != "files" and self.expected_lengths.min_ratio != 0
        )

    @cached_property
    def known_words(self) -> KnownWords | None:
        """What the tokenizers tell, if the model is one of seqlens's own."""
        if isinstance(self.predictor, Searcher):
            return KnownWords(self.predictor)
        return None

    def parse(self, inputs: Iterable[Input], reading: ReadOptions | None = None) -> list[Example]:
        """Turn inputs into examples with the parts that this model reads. The prefix is not added."""
        return parse_inputs(inputs, self.columns, self._checked(reading))

    def require_confidence(self) -> None:
        """Refuse `min_confidence` if the outputs have no confidence, since none of them would be withheld."""
        if self.confidence_model is None or isinstance(self.predictor, TextModel):
            raise SeqlensError(f"This model's outputs have no confidence. Leave {option('min_confidence')} out.")

    def prefixed(self, example: Example) -> Example:
        return with_prefix(example, self.prefix)

    @entry_point
    def search(
        self,
        inputs: Iterable[Input],
        *,
        beam: int | None = None,
        nbest: int = 1,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        lexicon: Data | None = None,
        glossary: Data | None = None,
        split_sentences: bool = False,
        no_repeat: int | None = None,
        min_length: int | None = None,
        reading: ReadOptions | None = None,
    ) -> list[Prediction]:
        """Return the best candidates for each input, with their scores and the confidence of the best.

        Args:
            inputs: The inputs.
            beam: As for `Model.predict`.
            nbest: The most candidates for each input.
            length_penalty: As for `predict`.
            batch_size: As for `predict`.
            lexicon: As for `predict`.
            glossary: As for `predict`.
            split_sentences: As for `predict`.
            no_repeat: As for `predict`.
            min_length: As for `predict`.
            reading: As for `predict`.

        Returns:
            One `Prediction` for each input, with `.text`, `.confidence`, `.candidates`, `.source_tokens`, `.unknown`
            and `.problem`. One of seqlens's own Transformers in CTranslate2 gives no confidence, and no numbers for
            tokens.
        """
        options = SearchOptions(beam, nbest, length_penalty, batch_size, no_repeat=no_repeat, min_length=min_length)
        controls = Controls.of(self, lexicon=lexicon, glossary=glossary, split_sentences=split_sentences)
        examples = self.parse(inputs, reading)
        diagnostics = Diagnostics("input")
        predictions = self.answer(examples, options, diagnostics, with_confidence=True, controls=controls)
        diagnostics.warn()
        return [replace(prediction, candidates=prediction.candidates[:nbest]) for prediction in predictions]

    @entry_point
    def answer(
        self,
        examples: Sequence[Example],
        options: SearchOptions,
        diagnostics: Diagnostics,
        with_confidence: bool = False,
        controls: Controls = NO_CONTROLS,
    ) -> list[Prediction]:
        """Add the prefix to each example and search for its outputs. An empty source gets an empty prediction.

        With a confidence, a prediction keeps the rivals that it was computed from, even beyond `options.nbest`.
        """
        answers = self._answers(examples, options, diagnostics, with_confidence, controls)
        predictions = [answer.prediction for answer in answers]
        diagnostics.note(examples, predictions)
        for answer in answers:
            diagnostics.note_lengths(answer.searched, self.expected_lengths, self._has_sentences)
        return predictions

    def _outputs(
        self, examples: Sequence[Example], options: SearchOptions, controls: Controls, review: Review | None
    ) -> list[str]:
        """Return what `predict` does, and log its warnings."""
        diagnostics = Diagnostics("input")
        predictions = self.answer(examples, options, diagnostics, review is not None, controls)
        diagnostics.warn()
        if review is None:
            return [prediction.text for prediction in predictions]
        outputs = []
        for example, prediction in zip(examples, predictions, strict=True):
            outputs.append("" if review.withholds(example, prediction) else prediction.text)
        review.save()
        return outputs

    def _answers(
        self,
        examples: Sequence[Example],
        options: SearchOptions,
        diagnostics: Diagnostics,
        with_confidence: bool,
        controls: Controls,
    ) -> list[Answer]:
        confidence = None
        if with_confidence and not isinstance(self.predictor, TextModel):
            confidence = self.confidence_model
        rows = [row for row, example in enumerate(examples) if example.source]
        search = ControlledSearch(self, options, controls, confidence, diagnostics)
        answered = dict(zip(rows, search.answers([examples[row] for row in rows]), strict=True))
        return [answered.get(row) or Answer(Prediction([]), []) for row in range(len(examples))]

    def _has_sentences(self, example: Example) -> bool:
        """Return whether splitting an input into sentences is possible, and would give several."""
        return len(split_sentences(example.source)) > 1 and why_unsuited(self, "split_sentences") is None

    def _checked(self, reading: ReadOptions | None) -> ReadOptions:
        """Return the options for reading, unless they name a column that this model has no use for."""
        if reading is None:
            return _USUAL_READING
        reading = read_options(reading)
        if "second_source" in reading.columns and self.columns.second_source is None:
            raise SeqlensError(f"{self.path} reads one source. Give one {reading_option('source')}.")
        if reading.features is not None and self.columns.features is None:
            raise SeqlensError(f"{self.path} was trained without features. Leave {reading_option('features')} out.")
        return reading


def with_prefix(example: Example, prefix: str) -> Example:
    if not prefix:
        return example
    return replace(example, source=prefix + example.source)


def answer_as_json(
    example: Example, prediction: Prediction, nbest: int | None, is_withheld: bool = False
) -> dict[str, Any]:
    """Return the JSON object for one input: its fields, followed by those of its best candidate."""
    record: dict[str, Any] = {"source": example.source}
    record |= {key: value for key, value in example.as_json().items() if value is not None}
    record |= {"source_tokens": prediction.source_tokens, "text": prediction.text}
    if prediction.confidence is not None:
        record["confidence"] = prediction.confidence
    if is_withheld:
        record |= {"text": "", "withheld": True}
    elif prediction.candidates:
        record |= asdict(prediction.candidates[0])
    if nbest:
        record["nbest"] = [asdict(candidate) for candidate in prediction.candidates[:nbest]]
    if prediction.problem:
        record["error"] = prediction.problem
    return record
