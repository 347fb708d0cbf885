"""The examples that a report rests on: a seeded sample, and the model's outputs for it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seqlens.core.examples import Example, Seen, group_references, typical_outputs
from seqlens.core.predictor import Predictor, SearchOptions
from seqlens.metrics.evaluation import Evaluation, evaluate
from seqlens.report.outcomes import Outcome

_SEED = 0


@dataclass(frozen=True)
class Sample:
    evaluation: Evaluation | None
    outcomes: list[Outcome]  # of all that was decoded, shuffled
    # Shuffled, since the analysis takes even and odd examples for independent halves.
    followed: list[Example]  # with the targets that heads are measured along
    judged: list[Example]  # the same inputs, with their references where they have some
    follows_references: bool


def along_outputs(
    model: Predictor, examples: Sequence[Example], limit: int, evaluation: Evaluation | None, prefix: str
) -> Sample:
    """As in the paper, which analyses free decoding. A given `evaluation` stands for the examples."""
    if evaluation is None:
        evaluation, outcomes = _evaluate(model, _of_inputs(examples, _some_inputs(examples, limit)), prefix)
    else:
        outcomes = _outcomes(model, evaluation)
    outcomes = _shuffled(outcomes)
    measured = [outcomes[row] for row in typical_outputs([each.prediction for each in outcomes[:limit]])]
    followed = [own_output(outcome) for outcome in measured]
    judged = [
        replace(each.example, target=each.references[0]) if each.references else own_output(each) for each in measured
    ]
    return Sample(evaluation, outcomes, followed, judged, follows_references=False)


def along_references(model: Predictor, examples: Sequence[Example], limit: int, decoded: int, prefix: str) -> Sample:
    """Decoding costs several forced passes, so only `decoded` of the inputs get outputs and scores."""
    labelled = [example for example in examples if example.target is not None]
    first = {example.input: example for example in reversed(labelled)}
    followed = [first[each] for each in _some_inputs(labelled, limit)]
    # The held-out half comes first, so that the examples that are shown had no part in their own components.
    inputs = [example.input for example in followed[::2] + followed[1::2]][:decoded]
    evaluation, outcomes = _evaluate(model, _of_inputs(labelled, inputs), prefix)
    return Sample(evaluation, _shuffled(outcomes), followed, followed, follows_references=True)


def decode(model: Predictor, examples: Sequence[Example]) -> list[Outcome]:
    inputs, references = group_references(examples)
    predictions = model.search(inputs, SearchOptions()) if inputs else []
    return [Outcome(*row, model.target_units) for row in zip(inputs, references, predictions, strict=True)]


def own_output(outcome: Outcome) -> Example:
    return replace(outcome.example, target=outcome.prediction.text)


def _some_inputs(examples: Sequence[Example], limit: int) -> list[Seen]:
    inputs = list(dict.fromkeys(example.input for example in examples))
    return random.Random(_SEED).sample(inputs, min(limit, len(inputs)))


def _of_inputs(examples: Sequence[Example], inputs: Sequence[Seen]) -> list[Example]:
    chosen = set(inputs)
    return [example for example in examples if example.input in chosen]


def _shuffled(outcomes: list[Outcome]) -> list[Outcome]:
    return random.Random(_SEED).sample(outcomes, len(outcomes))


def _evaluate(model: Predictor, examples: Sequence[Example], prefix: str) -> tuple[Evaluation | None, list[Outcome]]:
    labelled = [example for example in examples if example.target is not None]
    labelled_inputs = {example.input for example in labelled}
    unscored = decode(model, [example for example in examples if example.input not in labelled_inputs])
    if not labelled:
        return None, unscored
    evaluation = evaluate(model, labelled, SearchOptions(), prefix=prefix)
    return evaluation, _outcomes(model, evaluation) + unscored


def _outcomes(model: Predictor, evaluation: Evaluation) -> list[Outcome]:
    rows = zip(evaluation.inputs, evaluation.references, evaluation.predictions, strict=bool(evaluation.predictions))
    return [Outcome(*row, model.target_units) for row in rows]
