"""Measures one trained model as the paper does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from seqlens.analysis.heads.measure import measure_heads
from seqlens.core.examples import Example, typical_outputs
from seqlens.core.predictor import SearchOptions
from seqlens.inference.predictor import NeuralPredictor
from seqlens.metrics.evaluation import evaluate
from seqlens.reproduction.results import Measurements
from seqlens.workflows.explain.dynamics import measure_dynamics
from seqlens.workflows.model import Model

_MAX_BLINDED_INPUTS = 1000  # these are decoded again with the decoder's inputs zeroed


def measure_model(
    model: Model, examples: Sequence[Example], partners: Mapping[str, str], with_bleu: bool
) -> Measurements:
    """Score a model with greedy decoding, and analyse its states along its own outputs.

    Args:
        model: A network with at most one attention head.
        examples: Pairs that it was not trained on.
        partners: The right translation of some source words, to check the model's implied dictionary against.
        with_bleu: Whether to record BLEU.
    """
    predictor = model.predictor
    assert isinstance(predictor, NeuralPredictor)
    evaluation = evaluate(predictor, examples, SearchOptions(beam=1))
    outputs = [prediction.text for prediction in evaluation.predictions]
    first_references = [references[0] for references in evaluation.references]
    bleu = None
    if with_bleu:
        bleu = evaluation.scores.get("bleu")

    typical_rows = typical_outputs(evaluation.predictions)
    output_pairs = [replace(evaluation.inputs[row], target=outputs[row]) for row in typical_rows]
    heads = measure_heads(list(predictor.trace(output_pairs))).heads
    shares = None
    paper_shares = None
    if heads:
        shares = heads[0].terms.shares
        paper_shares = heads[0].terms.paper_shares

    history = model.info.history
    return Measurements(
        steps=history[-1]["step"],
        kept_step=max(row["step"] for row in history if row["best"]),
        seconds=history[-1]["seconds"],
        word_accuracy=evaluation.scores["token_accuracy"],
        padded_accuracy=padded_accuracy(outputs, first_references),
        phrase_accuracy=evaluation.scores["accuracy"],
        bleu=bleu,
        paper_shares=paper_shares,
        shares=shares,
        dynamics=measure_dynamics(predictor, output_pairs, evaluation.inputs[:_MAX_BLINDED_INPUTS]),
        partners=dict(partners),
    )


def padded_accuracy(outputs: Sequence[str], references: Sequence[str]) -> float:
    """Return the word accuracy in percent as the paper counts it.

    Every reference gets an end token and is padded to the longest. Padding counts as right, whatever was written.
    """
    padded_length = 1 + max(len(reference.split()) for reference in references)
    wrong = 0
    for output, reference in zip(outputs, references, strict=True):
        # None stands for the end token.
        output_words = [*output.split(), None]
        reference_words = [*reference.split(), None]
        right = sum(written == expected for written, expected in zip(output_words, reference_words, strict=False))
        wrong += len(reference_words) - right
    return 100 * (1 - wrong / (padded_length * len(references)))
