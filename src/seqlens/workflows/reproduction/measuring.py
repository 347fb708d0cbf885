"""All that the page says of one trained model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from seqlens.analysis.heads.measure import take_census
from seqlens.core.examples import Example, typical_outputs
from seqlens.core.predictor import SearchOptions
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import evaluate
from seqlens.report.reproduction.content import Measured
from seqlens.workflows.explain.dynamics import dynamics_of
from seqlens.workflows.model import Model

_DECODED_BLIND = 1000


def measure(model: Model, examples: Sequence[Example], partners: Mapping[str, str], with_bleu: bool) -> Measured:
    """States are taken along the model's own outputs, as in the paper."""
    predictor = model.predictor
    assert isinstance(predictor, NeuralPredictor)
    evaluation = evaluate(predictor, examples, SearchOptions(beam=1))
    rows = list(zip(evaluation.inputs, evaluation.predictions, strict=True))
    followed = [replace(rows[row][0], target=rows[row][1].text) for row in typical_outputs(evaluation.predictions)]
    heads = take_census(list(predictor.trace(followed))).heads
    last = model.origin.history[-1]
    return Measured(
        steps=last["step"],
        kept_step=max(row["step"] for row in model.origin.history if row["best"]),
        seconds=last["seconds"],
        word_accuracy=evaluation.scores["token_accuracy"],
        padded_accuracy=padded_accuracy([found.text for _, found in rows], [each[0] for each in evaluation.references]),
        phrase_accuracy=evaluation.scores["accuracy"],
        bleu=evaluation.scores.get("bleu") if with_bleu else None,
        paper_shares=heads[0].terms.paper_shares if heads else None,
        shares=heads[0].terms.shares if heads else None,
        dynamics=dynamics_of(predictor, followed, evaluation.inputs[:_DECODED_BLIND]),
        partners=dict(partners),
    )


def padded_accuracy(outputs: Sequence[str], references: Sequence[str]) -> float:
    """Over the places of the longest reference and its end token. Padding counts as right, whatever was written."""
    places, wrong = 1 + max(len(reference.split()) for reference in references), 0
    for output, reference in zip(outputs, references, strict=True):
        written, wanted = [*output.split(), None], [*reference.split(), None]
        wrong += len(wanted) - sum(ours == theirs for ours, theirs in zip(written, wanted, strict=False))
    return 100 * (1 - wrong / (places * len(references)))
