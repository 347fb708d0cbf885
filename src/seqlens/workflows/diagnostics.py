"""Warnings about a model's answers, which are counted as they arise and logged once at the end."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from seqlens.core.examples import Example, Prediction
from seqlens.core.log import log
from seqlens.core.option_names import reading_option
from seqlens.core.predictor import Predictor, Scorer
from seqlens.data.readers.tally import Tally, excerpt
from seqlens.metrics.evaluation import Evaluation

_MAX_LISTED = 5
_MAX_TOKEN_CHARACTERS = 30


class Diagnostics:
    """Collects unknown symbols, unknown labels and truncated outputs.

    Args:
        unit: What a message calls the place of an example, such as `line` or `input`.
    """

    def __init__(self, unit: str) -> None:
        self.unknown = Counter[str]()
        self._unit = unit
        self._unknown_labels = Tally(unit)
        self._truncated = 0
        self._truncated_lines: list[int] = []  # only the first few

    def note(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> None:
        """Take note of the predictions for some examples."""
        for example, prediction in zip(examples, predictions, strict=True):
            if prediction.unknown:
                self.unknown.update(prediction.unknown)
            if prediction.problem:
                self.problem(example.line, prediction.problem)
            elif prediction.candidates and prediction.candidates[0].truncated:
                self._truncated += 1
                if len(self._truncated_lines) < _MAX_LISTED:
                    self._truncated_lines.append(example.line)

    def note_evaluation(self, model: Predictor, examples: Sequence[Example], evaluation: Evaluation) -> None:
        """Take note of an evaluation of some examples, and of their references."""
        if evaluation.predictions:
            self.note(evaluation.inputs, evaluation.predictions)
        if not isinstance(model, Scorer):
            return
        if not evaluation.predictions:  # a model of text alone decodes nothing
            self.note_unknown(model, examples)
        if model.target_units == "labels":
            self._note_labels(model, examples, evaluation.references)

    def note_unknown(self, model: Scorer, examples: Sequence[Example]) -> None:
        """Count the tokens, of sources and targets, that are outside the model's vocabulary."""
        for example in examples:
            self.unknown.update(model.unknown(example))

    def problem(self, line: int, problem: str) -> None:
        """Warn at once of an example that got no result."""
        log.warning("No result for %s %d: %s.", self._unit, line, problem.rstrip("."))

    def warn(self) -> None:
        """Log a warning for each kind of thing that was noted."""
        self._warn_of_unknown_labels()
        self._warn_of_unknown_symbols()
        self._warn_of_truncation()

    def _note_labels(self, model: Scorer, examples: Sequence[Example], references: list[list[str]]) -> None:
        labels = {example.target for example in examples}
        unknown_labels = {label for label in labels if label in model.unknown(Example("", label))}
        for example in examples:
            if example.target in unknown_labels:
                self._unknown_labels.add(excerpt(example.target or ""), example.line)
        ambiguous = sum(len(set(answers)) > 1 for answers in references)
        if ambiguous:
            log.warning("Inputs with several labels count once, and any of their labels is right: %d.", ambiguous)

    def _warn_of_unknown_labels(self) -> None:
        for label, _, where in islice(self._unknown_labels, _MAX_LISTED):
            log.warning("The label %s (%s) was not among the training data's, so it counts as an error.", label, where)
        unlisted = len(self._unknown_labels.counts) - _MAX_LISTED
        if unlisted > 0:
            log.warning("Nor were %d more labels. Check %s.", unlisted, reading_option("target"))

    def _warn_of_unknown_symbols(self) -> None:
        if not self.unknown:
            return
        commonest = [repr(token[:_MAX_TOKEN_CHARACTERS]) for token, _ in self.unknown.most_common(_MAX_LISTED)]
        log.warning(
            "Symbols that training never showed were read as unknown: %d in all, most often %s.",
            self.unknown.total(),
            ", ".join(commonest),
        )

    def _warn_of_truncation(self) -> None:
        if not self._truncated:
            return
        unit = self._unit if self._truncated == 1 else f"{self._unit}s"
        lines = [str(line) for line in self._truncated_lines]
        if self._truncated > len(lines):
            lines.append("...")
        log.warning(
            "Outputs cut off at the length limit, which follows from the training data: %d (%s %s).",
            self._truncated,
            unit,
            ", ".join(lines),
        )
