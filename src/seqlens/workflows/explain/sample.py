"""The examples that a report rests on: a seeded sample of the data, and the model's outputs for it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seqlens.analysis.layers import HELD_OUT_FOLD
from seqlens.core.examples import Candidate, Example, InputKey, Prediction, group_references, typical_outputs
from seqlens.core.predictor import Predictor, SearchOptions, TextModel, Traceable
from seqlens.inference.continuations import whole_text
from seqlens.inference.diagnostics import Diagnostics
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.units import has_layout
from seqlens.report.outcomes import Outcome
from seqlens.workflows.model_steps import ModelSteps

_SEED = 0


@dataclass(frozen=True)
class Sample:
    """The examples that are measured, and what the model output for them.

    Attributes:
        evaluation: The scores of the outputs, or None without references.
        outcomes: Every input that was decoded, with its output, in random order.
        to_trace: The examples that heads are measured on, with the targets that the decoder is fed. They are in random
            order, since the analyses take even and odd examples for independent halves.
        to_score: The same inputs, with a reference as the target where they have one. Ablations are scored on these.
        follows_references: Whether the targets of `to_trace` are references, and not the model's own outputs.
    """

    evaluation: Evaluation | None
    outcomes: list[Outcome]
    to_trace: list[Example]
    to_score: list[Example]
    follows_references: bool


def sample_along_outputs(
    model: ModelSteps, examples: Sequence[Example], limit: int, evaluation: Evaluation | None
) -> Sample:
    """Decode up to `limit` inputs, to be traced along the model's own outputs, as in the paper.

    If an `evaluation` is given, its inputs and outputs are used in place of `examples`.
    """
    if evaluation is None:
        chosen = _with_inputs(examples, _sample_inputs(examples, limit))
        evaluation, outcomes = _decode_and_score(model, chosen)
    else:
        outcomes = _outcomes_of(evaluation)
    outcomes = _shuffled(outcomes)

    to_trace = []
    to_score = []
    for row in typical_outputs([outcome.prediction for outcome in outcomes[:limit]]):
        outcome = outcomes[row]
        to_trace.append(with_output_as_target(outcome))
        if outcome.references:
            to_score.append(replace(outcome.example, target=outcome.references[0]))
        else:
            to_score.append(with_output_as_target(outcome))
    return Sample(evaluation, outcomes, to_trace, to_score, follows_references=False)


def sample_along_references(model: ModelSteps, examples: Sequence[Example], limit: int, num_decoded: int) -> Sample:
    """Choose up to `limit` inputs, to be traced along their first references.

    Decoding costs as much as several forced passes, so only `num_decoded` of the inputs get outputs and scores.
    """
    labelled = [example for example in examples if example.target is not None]
    to_trace = _sample_examples(labelled, limit)
    decoded_inputs = [example.input for example in held_out_first(to_trace)[:num_decoded]]
    evaluation, outcomes = _decode_and_score(model, _with_inputs(labelled, decoded_inputs))
    return Sample(evaluation, _shuffled(outcomes), to_trace, to_score=to_trace, follows_references=True)


def held_out_first(examples: Sequence[Example]) -> list[Example]:
    """Put the held-out half first. These had no part in their own components, and a model may have them cached."""
    return [*examples[HELD_OUT_FOLD::2], *examples[1 - HELD_OUT_FOLD :: 2]]


def sample_of_texts(
    model: ModelSteps, examples: Sequence[Example], limit: int, num_scored: int, evaluation: Evaluation | None
) -> Sample:
    """Choose up to `limit` texts for a model of text alone, and score `num_scored` unless `evaluation` is given."""
    chosen = _sample_examples(examples, limit)
    texts = [replace(example, target=example.source) for example in chosen]
    if evaluation is None:
        evaluation = model.evaluation(texts[:num_scored], SearchOptions())
    return Sample(evaluation, [], texts, to_score=texts, follows_references=True)


def sample_with_targets(model: Traceable, examples: Sequence[Example], limit: int) -> list[Example]:
    """Choose up to `limit` inputs, each with its first reference or else with the model's greedy output."""
    chosen = _sample_examples(examples, limit)
    if isinstance(model, TextModel):
        return [replace(example, target=example.source) for example in chosen]
    outputs = iter(model.decode([example for example in chosen if example.target is None]))
    return [replace(example, target=next(outputs)) if example.target is None else example for example in chosen]


def as_given(model: Predictor, example: Example) -> Outcome:
    """Return an outcome whose output is the example's own target, or for a model of text the whole text."""
    if isinstance(model, TextModel):
        text = whole_text(example, model.target_units)
        example = replace(example, source=text, target=text)
    given = Candidate(example.target or "", 0.0, 0.0, [], [], None, truncated=False)
    return Outcome(example, [], Prediction([given]), model.target_units)


def decode(model: ModelSteps, examples: Sequence[Example]) -> list[Outcome]:
    """Answer each distinct input once, as `predict` does. The examples have their prefix already."""
    inputs, references = group_references(examples)
    if not inputs:
        return []
    typed = [replace(example, source=example.source.removeprefix(model.prefix)) for example in inputs]
    diagnostics = Diagnostics("input")
    predictions = model.answer(typed, SearchOptions(), diagnostics)
    diagnostics.warn()
    keeps_layout = any(has_layout(example.target or "") for example in examples)
    rows = zip(inputs, references, predictions, strict=True)
    return [Outcome(*row, model.predictor.target_units, keeps_layout) for row in rows]


def with_output_as_target(outcome: Outcome) -> Example:
    return replace(outcome.example, target=outcome.prediction.text)


def _sample_inputs(examples: Sequence[Example], limit: int) -> list[InputKey]:
    distinct = list(dict.fromkeys(example.input for example in examples))
    return random.Random(_SEED).sample(distinct, min(limit, len(distinct)))


def _sample_examples(examples: Sequence[Example], limit: int) -> list[Example]:
    """Return the first example of each sampled input."""
    first_with_input = {example.input: example for example in reversed(examples)}
    return [first_with_input[key] for key in _sample_inputs(examples, limit)]


def _with_inputs(examples: Sequence[Example], inputs: Sequence[InputKey]) -> list[Example]:
    """Select all examples that have one of the inputs, so that an input keeps all of its references."""
    chosen = set(inputs)
    return [example for example in examples if example.input in chosen]


def _shuffled(outcomes: list[Outcome]) -> list[Outcome]:
    return random.Random(_SEED).sample(outcomes, len(outcomes))


def _decode_and_score(model: ModelSteps, examples: Sequence[Example]) -> tuple[Evaluation | None, list[Outcome]]:
    """Decode all the inputs, and score those that have a reference, as `evaluate` does."""
    labelled = [example for example in examples if example.target is not None]
    labelled_inputs = {example.input for example in labelled}
    unscored = decode(model, [example for example in examples if example.input not in labelled_inputs])
    if not labelled:
        return None, unscored
    evaluation = model.evaluation(labelled, SearchOptions())
    return evaluation, _outcomes_of(evaluation) + unscored


def _outcomes_of(evaluation: Evaluation) -> list[Outcome]:
    rows = zip(evaluation.inputs, evaluation.references, evaluation.predictions, strict=True)
    return [Outcome(*row, evaluation.scoring.units, evaluation.scoring.keeps_layout) for row in rows]
