"""What went amiss while a model answered: counted as it happens, and told once."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from seqlens.core.examples import Example, Prediction
from seqlens.core.log import log
from seqlens.core.predictor import Predictor, Scorer
from seqlens.data.readers.tally import Tally, excerpt
from seqlens.metrics.evaluation import Evaluation

_LISTED = 5


class Diagnostics:
    def __init__(self, unit: str) -> None:
        self._unit = unit
        self.unknown = Counter[str]()
        self._new_labels = Tally(unit)
        self._cut_off = 0
        self._first_cut_off: list[int] = []

    def note(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> None:
        for example, prediction in zip(examples, predictions, strict=True):
            if prediction.unknown:
                self.unknown.update(prediction.unknown)
            if prediction.problem:
                self.problem(example.line, prediction.problem)
            elif prediction.candidates and prediction.candidates[0].truncated:
                self._cut_off += 1
                self._first_cut_off = [*self._first_cut_off, example.line][:_LISTED]

    def note_evaluation(self, model: Predictor, examples: Sequence[Example], evaluation: Evaluation) -> None:
        if evaluation.predictions:
            self.note(evaluation.inputs, evaluation.predictions)
        if isinstance(model, Scorer) and not evaluation.predictions:
            self.unknown.update(token for example in examples for token in model.unknown(example))
        if isinstance(model, Scorer) and model.target_units == "labels":
            known = {label: label not in model.unknown(Example("", label)) for label in {e.target for e in examples}}
            for example in (example for example in examples if not known[example.target]):
                self._new_labels.add(excerpt(example.target or ""), example.line)
            if disputed := sum(len(set(labels)) > 1 for labels in evaluation.references):
                log.warning("Inputs with several labels count once, and any of their labels is right: %d.", disputed)

    def problem(self, line: int, problem: str) -> None:
        log.warning("No result for %s %d: %s.", self._unit, line, problem.rstrip("."))

    def warn(self) -> None:
        for label, _, where in islice(self._new_labels, _LISTED):
            log.warning("The label %s (%s) was not among the training data's, so it counts as an error.", label, where)
        if (more := len(self._new_labels.counts) - _LISTED) > 0:
            log.warning("Nor were %d more labels. Check --target.", more)
        if self.unknown:
            commonest = ", ".join(repr(token[:30]) for token, _ in self.unknown.most_common(_LISTED))
            log.warning(
                "Symbols that training never showed were read as unknown: %d in all, most often %s.",
                self.unknown.total(),
                commonest,
            )
        if self._cut_off:
            log.warning(
                "Outputs cut off at the length limit, which follows from the training data: %d (%s %s%s).",
                self._cut_off,
                self._unit + "s" * (self._cut_off > 1),
                ", ".join(map(str, self._first_cut_off)),
                ", ..." * (self._cut_off > _LISTED),
            )
