"""Withholding the outputs that are too unsure to give, and the table in which a person answers those inputs."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from seqlens.core.arguments import check_between
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example, Prediction
from seqlens.core.log import only_errors
from seqlens.core.option_names import option
from seqlens.core.spreadsheet import Cell, rounded, spreadsheet_path, write_spreadsheet
from seqlens.data.readers import Columns, input_parts
from seqlens.data.readers.own_tables import has_targets
from seqlens.metrics.evidence import RIVALS

if TYPE_CHECKING:
    from seqlens.inference.answering import Answering


def is_unsure(prediction: Prediction, min_confidence: float | None) -> bool:
    """Return whether an output is to be withheld."""
    if min_confidence is None or prediction.confidence is None:
        return False
    is_sure = prediction.confidence >= min_confidence  # which NaN is not
    return not is_sure


class Review:
    """Withholds the outputs whose confidence is too low, and keeps them for a person.

    Args:
        min_confidence: The least confidence with which an output is given.
        file: Where `save` writes the others, with their candidates and an empty column for the right target.
        columns: The model's columns, which say what an input consists of.
    """

    def __init__(self, min_confidence: float, file: Path | None, columns: Columns) -> None:
        self.min_confidence = min_confidence
        self.file = file
        self.withheld = 0
        self._parts = input_parts(columns)
        self._rows: list[list[Cell]] = []

    @classmethod
    def of(
        cls, model: "Answering", min_confidence: float | None, file: str | Path | None, inputs: Iterable[object] = ()
    ) -> Self | None:
        """Check the two options of `predict`, and return None if neither is given. `file` may be none of `inputs`."""
        if min_confidence is None:
            if file is None:
                return None
            raise SeqlensError(
                f"{option('review')} takes the outputs that are not sure enough. "
                f"Say how sure that is, as with {option('min_confidence', 0.9)}."
            )
        check_between("min_confidence", min_confidence, 0, 1)
        model.require_confidence()
        if file is None:
            return cls(min_confidence, None, model.columns)
        path = spreadsheet_path(file, "review", inputs, [model.path])
        with only_errors():
            if has_targets(path):
                raise SeqlensError(f"{file} has targets that someone filled in. Choose another name, to keep them.")
        return cls(min_confidence, path, model.columns)

    def withholds(self, example: Example, prediction: Prediction) -> bool:
        """Return whether an output is to be withheld. An input that could not be answered is kept for review too."""
        is_withheld = is_unsure(prediction, self.min_confidence)
        self.withheld += is_withheld
        if self.file is not None and (is_withheld or prediction.problem):
            self._keep(example, prediction)
        return is_withheld

    def save(self) -> None:
        if self.file is not None:
            candidates = [f"candidate_{number}" for number in range(1, RIVALS + 1)]
            names = ["line", *self._parts, "target", "confidence", *candidates, "error"]
            write_spreadsheet(self.file, names, self._rows)

    def _keep(self, example: Example, prediction: Prediction) -> None:
        distinct = dict.fromkeys(candidate.text for candidate in prediction.candidates)
        texts = [*distinct, *[None] * RIVALS][:RIVALS]
        parts = [getattr(example, part) for part in self._parts]
        self._rows.append([example.line, *parts, None, rounded(prediction.confidence), *texts, prediction.problem])
