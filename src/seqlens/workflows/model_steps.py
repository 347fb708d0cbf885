"""The internal steps of a `Model`: reading its inputs and running it. The commands and workflows use them too."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.log import log
from seqlens.core.option_names import command, option
from seqlens.core.predictor import (
    Embedder,
    Predictor,
    ReferenceNormalizer,
    Scorer,
    SearchOptions,
    TextModel,
    why_left_out,
)
from seqlens.data.readers import Columns, Data, Dataset, ReadOptions, open_data
from seqlens.data.readers.references import MoreReferences, ReferencedDataset
from seqlens.inference.answering import Answering
from seqlens.inference.controls import NO_CONTROLS, Controls
from seqlens.inference.diagnostics import Diagnostics
from seqlens.metrics.confidence import ConfidenceModel
from seqlens.metrics.evaluation import Evaluation, evaluate
from seqlens.runtime.folder import is_export
from seqlens.workflows.inputs import warn_of
from seqlens.workflows.model_info import ModelInfo

_SCORED_AT_ONCE = 5000


class ModelSteps(Answering):
    """The base class of `Model`, which adds the public methods."""

    def __init__(self, predictor: Predictor, info: ModelInfo, prefix: str = "") -> None:
        self.predictor = predictor
        self.info = info
        self.path = info.path
        self.prefix = prefix
        self.validation: dict[str, Any] | None = None

    @property
    def columns(self) -> Columns:
        return self.info.columns or Columns()

    @property
    def confidence_model(self) -> ConfidenceModel | None:
        return self.info.confidence

    @property
    def expected_lengths(self) -> ExpectedLengths:
        return self.info.lengths

    def held_out(self) -> list[Example]:
        return self.info.held_out()

    @property
    def copied_kinds(self) -> frozenset[str]:
        return self.info.copied_kinds

    def prompting(self) -> dict[str, Any]:
        """Return the arguments of `load` with which another version of this model reads and writes as it does."""
        source, target = self.info.languages
        return {"prefix": self.prefix, "source_language": source, "target_language": target}

    def refusal(self, reason: str) -> SeqlensError:
        """Make the error for an ability that the model lacks. An export lacks many that its model has."""
        if is_export(self.path):
            reason = "is an export, which only predicts and scores. Give the model that it was made from."
        return SeqlensError(f"{self.path} {reason}")

    def open(self, data: Data, reading: ReadOptions | None, need_target: bool) -> Dataset:
        """Open data, looking for the columns that the model was trained on."""
        return open_data(data, self._checked(reading), remembered=self.info.columns, need_target=need_target)

    def read(self, data: Data, reading: ReadOptions | None, need_target: bool = True) -> list[Example]:
        """Read all examples of some data, add the prefix, and log the reader's notes."""
        return self._examples(self.open(data, reading, need_target))

    def own_examples(self, wanted: int, most_read: int) -> list[Example]:
        """Return the held-out examples in the model's folder or, if those are too few, some of its training files."""
        examples = list(map(self.prefixed, self.info.held_out()))
        files = list(self.info.training_files)
        if len(examples) < wanted and files and all(Path(file).is_file() for file in files):
            with suppress(SeqlensError):  # they may need options to be read
                examples = list(map(self.prefixed, islice(self.open(files, None, need_target=True), most_read)))
        return examples

    def evaluation(
        self,
        examples: Sequence[Example],
        options: SearchOptions,
        samples: int | None = None,
        deadline: float | None = None,
        controls: Controls = NO_CONTROLS,
    ) -> Evaluation:
        """Evaluate examples that have their prefix already, and log what went amiss. The rest is as in `evaluate`."""
        diagnostics = Diagnostics("line")
        listed = 0

        def search(inputs: Sequence[Example]) -> list[Prediction]:
            nonlocal listed
            typed = [replace(example, source=example.source.removeprefix(self.prefix)) for example in inputs]
            answers = self._answers(typed, options, diagnostics, with_confidence=True, controls=controls)
            listed += sum(not answer.searched for answer in answers)
            return [self._as_scored(answer.prediction) for answer in answers]

        confidence = self.info.confidence
        evaluation = evaluate(self.predictor, examples, options, samples, self.prefix, deadline, confidence, search)
        if listed and controls.lexicon is not None:
            log.info(f"The lexicon answered {listed:,} of the {len(evaluation.inputs):,} inputs.")
        diagnostics.note_evaluation(self.predictor, examples, evaluation)
        diagnostics.warn()
        learned = sum(example.input in self.info.learned_held_out for example in evaluation.inputs)
        if learned:
            log.warning(
                f"{learned:,} of these inputs were held out for validation, but the model learned from them too in the "
                f"end, so the scores are too high. Those that {command('train')} gave do not have this fault."
            )
        return evaluation

    def scores(self, data: Data, reading: ReadOptions | None) -> Iterator[float | None]:
        """Yield what `score` returns, without holding all the data in memory."""
        if not isinstance(self.predictor, Scorer):
            advice = f"{command('evaluate', python='Model.evaluate')} scores its outputs."
            raise SeqlensError(f"{self.path} gives no probabilities. {advice}")
        dataset = self.open(data, reading, need_target=True)
        diagnostics = Diagnostics(dataset.unit)
        rows = dataset.rows()
        while chunk := list(islice(rows, _SCORED_AT_ONCE)):
            examples = [self.prefixed(row) for row in chunk if isinstance(row, Example)]
            results = iter(self.example_scores(examples, diagnostics))
            for row in chunk:
                yield next(results) if isinstance(row, Example) else None  # the reader skipped the others
        warn_of(dataset)
        diagnostics.warn()

    def example_scores(self, examples: Sequence[Example], diagnostics: Diagnostics) -> list[float | None]:
        """Return the log-probability of each example's target. The examples have their prefix already."""
        assert isinstance(self.predictor, Scorer)
        diagnostics.note_unknown(self.predictor, examples)
        scores: list[float | None] = []
        for example, log_probs in zip(examples, self.predictor.token_log_probs(examples), strict=True):
            if log_probs is None:
                diagnostics.problem(example.line, why_left_out(self.predictor, example))
            elif not log_probs:  # a sum of zero would call it certain
                diagnostics.problem(example.line, "it is too short for this model to predict any of its tokens")
            scores.append(sum(log_probs) if log_probs else None)
        return scores

    def vectors(self, examples: Sequence[Example], diagnostics: Diagnostics) -> np.ndarray:
        """Add the prefix to each example and return what `embed` does."""
        if not isinstance(self.predictor, Embedder):
            raise self.refusal("has no encoder, so it gives no vectors.")
        rows = [row for row, example in enumerate(examples) if example.source]
        inputs = [self.prefixed(examples[row]) for row in rows]
        embedded = self.predictor.embed(inputs)
        vectors = np.full((len(examples), embedded.shape[1]), np.nan, dtype=np.float32)
        vectors[rows] = embedded
        for row in rows:
            if not np.isfinite(vectors[row]).any():
                diagnostics.problem(examples[row].line, why_left_out(self.predictor, examples[row]))
        if isinstance(self.predictor, Scorer):
            diagnostics.note_unknown(self.predictor, [replace(example, target=None) for example in inputs])
        diagnostics.warn()
        return vectors

    def _as_scored(self, prediction: Prediction) -> Prediction:
        """Put the best output into the form of the references. A lexicon may have capitals that the model has not."""
        if not prediction.candidates or not isinstance(self.predictor, ReferenceNormalizer):
            return prediction
        best, *others = prediction.candidates
        best = replace(best, text=self.predictor.normalize_reference(best.text))
        return replace(prediction, candidates=[best, *others])

    def _examples(self, dataset: Dataset) -> list[Example]:
        examples = [self.prefixed(example) for example in dataset]
        warn_of(dataset)
        return examples

    def _read_with_references(self, data: Data, reference: MoreReferences, reading: ReadOptions) -> list[Example]:
        if self.info.task.is_text_only:
            raise SeqlensError(f"{self.path} reads texts that are their own targets. Leave {option('reference')} out.")
        dataset = self.open(data, reading, need_target=False)
        return self._examples(ReferencedDataset(dataset, reference, reading, reading.keeps_empty(self.columns)))

    def _require_answers(self, name: str) -> None:
        if isinstance(self.predictor, TextModel):
            raise SeqlensError(f"{self.path} is a model of text, with no right answers. Leave {option(name)} out.")
