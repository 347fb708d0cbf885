"""The tables in which a person goes through outputs: those that are too unsure to give, and those of an evaluation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from seqlens.core.arguments import check_between
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.model_files import output_file
from seqlens.core.option_names import option
from seqlens.core.predictor import Predictor, ReferenceNormalizer, Scorer
from seqlens.core.spreadsheet import Cell, check_spreadsheet, write_spreadsheet
from seqlens.data.readers import Columns, input_parts
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.evidence import RIVALS
from seqlens.metrics.units import as_read, nearest_reference

_DIGITS = 4


def table_path(path: str | Path, name: str, model: Path, inputs: Iterable[object]) -> Path:
    """Return the path of a table that is to be written, after the checks of `output_file` and of its format."""
    table = output_file(path, name, inputs, [model])
    check_spreadsheet(table, name)
    return table


class Review:
    """Withholds the outputs whose confidence is too low, and keeps them for a person.

    Args:
        min_confidence: The least confidence with which an output is given.
        file: Where `save` writes the others, with their candidates.
        columns: The model's columns, which say what an input consists of.
    """

    def __init__(self, min_confidence: float, file: Path | None, columns: Columns) -> None:
        self.min_confidence = min_confidence
        self.file = file
        self.withheld = 0
        self._parts = input_parts(columns)
        self._rows: list[list[Cell]] = []

    @staticmethod
    def check(min_confidence: object, file: object) -> None:
        """Refuse bad values of the two options."""
        if min_confidence is None and file is not None:
            raise SeqlensError(
                f"{option('review')} takes the outputs that are not sure enough. "
                f"Say how sure that is, as with {option('min_confidence', 0.9)}."
            )
        if min_confidence is not None:
            check_between("min_confidence", min_confidence, 0, 1)

    def withholds(self, example: Example, prediction: Prediction) -> bool:
        """Return whether an output is to be withheld. An input that could not be answered is kept for review too."""
        if prediction.confidence is None:
            if prediction.problem:
                self._keep(example, prediction)
            return False
        if prediction.confidence >= self.min_confidence:
            return False
        self.withheld += 1
        self._keep(example, prediction)
        return True

    def save(self) -> None:
        if self.file is not None:
            candidates = [f"candidate_{number}" for number in range(1, RIVALS + 1)]
            write_spreadsheet(self.file, ["line", *self._parts, "confidence", *candidates, "error"], self._rows)

    def _keep(self, example: Example, prediction: Prediction) -> None:
        if self.file is None:
            return
        distinct = dict.fromkeys(candidate.text for candidate in prediction.candidates)
        texts = [*distinct, *[None] * RIVALS][:RIVALS]
        parts = [getattr(example, part) for part in self._parts]
        self._rows.append([example.line, *parts, _rounded(prediction.confidence), *texts, prediction.problem])


def write_outputs(
    path: Path, evaluation: Evaluation, examples: Sequence[Example], predictor: Predictor, columns: Columns, prefix: str
) -> None:
    """Write a row for each example of an evaluation, in their order. An example is one reference of an input."""
    scoring = evaluation.scoring
    predictions = dict(zip([example.input for example in scoring.inputs], evaluation.predictions, strict=True))
    log_probs: Sequence[list[float] | None] = [None] * len(examples)
    if isinstance(predictor, Scorer):
        log_probs = predictor.token_log_probs(examples)

    parts = input_parts(columns)
    rows = []
    for example, token_log_probs in zip(examples, log_probs, strict=True):
        prediction = predictions[example.input]
        reference = example.target or ""
        if isinstance(predictor, ReferenceNormalizer):
            reference = predictor.normalize_reference(reference)
        output = as_read(prediction.text, scoring.keeps_layout)
        _, edits = nearest_reference(output, [reference], scoring.units)
        if output != reference and not edits:  # only the spacing is wrong
            _, edits = nearest_reference(output, [reference], "characters")
        as_given = replace(example, source=example.source.removeprefix(prefix))
        row = [example.line, *(getattr(as_given, part) for part in parts), output, reference, edits]
        rows.append([*row, _rounded(prediction.confidence), *_losses(token_log_probs), prediction.problem])
    names = ["line", *parts, "output", "reference", "edits", "confidence", "loss", "token_losses", "error"]
    write_spreadsheet(path, names, rows)


def _losses(log_probs: list[float] | None) -> tuple[float | None, str | None]:
    """Return the mean loss of a reference's tokens, and the loss of each."""
    if not log_probs:
        return None, None
    losses = [max(0.0, -log_prob) for log_prob in log_probs]
    return _rounded(fmean(losses)), " ".join(f"{loss:.2f}" for loss in losses)


def _rounded(number: float | None) -> float | None:
    if number is None:
        return None
    return round(number, _DIGITS)
