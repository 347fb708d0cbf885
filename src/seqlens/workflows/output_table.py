"""The table of `evaluate --out`, in which a person goes through the outputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from seqlens.core.examples import Example
from seqlens.core.predictor import Predictor, ReferenceNormalizer, Scorer
from seqlens.core.spreadsheet import rounded, write_spreadsheet
from seqlens.data.readers import Columns, input_parts
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.units import as_read, nearest_reference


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
        rows.append([*row, rounded(prediction.confidence), *_losses(token_log_probs), prediction.problem])
    names = ["line", *parts, "output", "reference", "edits", "confidence", "loss", "token_losses", "error"]
    write_spreadsheet(path, names, rows)


def _losses(log_probs: list[float] | None) -> tuple[float | None, str | None]:
    """Return the mean loss of a reference's tokens, and the loss of each."""
    if not log_probs:
        return None, None
    losses = [max(0.0, -log_prob) for log_prob in log_probs]
    return rounded(fmean(losses)), " ".join(f"{loss:.2f}" for loss in losses)
