"""The sentences under a table of scores, which say how they were computed."""

from seqlens.core.wording import counted
from seqlens.metrics.evaluation import Evaluation


def describe_scores(evaluation: Evaluation) -> list[str]:
    """Say what the two accuracies are, what the errors count, and how BLEU was computed, as far as each applies."""
    scoring = evaluation.scoring
    notes = []
    if "row_accuracy" in evaluation.scores:
        notes.append(
            f"Accuracy counts each of {counted(len(scoring.inputs), 'distinct input')} once and accepts any of its "
            f"targets. Row accuracy scores each of {counted(scoring.num_rows, 'row')} against its own."
        )
    if "edit_error" in evaluation.scores:
        notes.append(f"Edits are counted in {scoring.units}.")
    if evaluation.bleu_signature:
        notes.append(f"BLEU signature: {evaluation.bleu_signature}")
    return notes
