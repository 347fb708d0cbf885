"""A predictor's scores on a set of examples, overall and by source length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from seqlens.core.examples import Example, Prediction, group_references
from seqlens.core.predictor import Predictor, ReferenceNormalizer, Scorer, SearchOptions, TextModel
from seqlens.metrics.scores import METRICS, applicable_metrics, split_units

_LENGTH_GROUPS = 5


@dataclass(frozen=True)
class Evaluation:
    """`inputs`, `references` and `predictions` have one entry for each distinct input. A `TextModel` predicts none."""

    inputs: list[Example]
    references: list[list[str]]
    predictions: list[Prediction]
    scores: dict[str, float]
    by_length: list[dict[str, float]]  # min_length, max_length, examples and the scores of that group

    def as_json(self) -> dict[str, Any]:
        return {**self.scores, "examples": len(self.inputs), "by_length": self.by_length}


def evaluate(
    predictor: Predictor,
    examples: Sequence[Example],
    options: SearchOptions,
    samples: int | None = None,
    prefix: str = "",
) -> Evaluation:
    """The sources begin with `prefix`, which their lengths leave out."""
    inputs, references = group_references(examples)
    if isinstance(predictor, TextModel):
        return Evaluation(inputs, references, [], predictor.likelihood(examples, samples), [])
    if isinstance(predictor, ReferenceNormalizer):
        references = [list(map(predictor.normalize_reference, each)) for each in references]
    predictions = predictor.search(inputs, options)
    names = applicable_metrics(references, predictor.target_units)

    def measure(rows: Sequence[int]) -> dict[str, float]:
        outputs, given = [predictions[row].text for row in rows], [references[row] for row in rows]
        return {name: METRICS[name](outputs, given, predictor.target_units) for name in names}

    scores = measure(range(len(inputs)))
    if isinstance(predictor, Scorer) and (value := perplexity(predictor, examples)) is not None:
        scores["perplexity"] = value
    lengths = [len(split_units(example.source.removeprefix(prefix), predictor.source_units)) for example in inputs]
    by_length = [
        {
            "min_length": min(lengths[row] for row in rows),
            "max_length": max(lengths[row] for row in rows),
            "examples": len(rows),
            **measure(rows),
        }
        for rows in _length_groups(lengths)
    ]
    return Evaluation(inputs, references, predictions, scores, by_length)


def perplexity(scorer: Scorer, examples: Sequence[Example]) -> float | None:
    """For each of the model's own target tokens, so it compares only models that share a tokenizer."""
    counted = 1 if isinstance(scorer, Predictor) and scorer.target_units == "labels" else None  # the end is certain
    log_probs = [value for row in scorer.token_log_probs(examples) if row for value in row[:counted]]
    return math.exp(min(-sum(log_probs) / len(log_probs), 700)) if log_probs else None


def _length_groups(lengths: Sequence[int]) -> list[list[int]]:
    """Rows in groups of about equal size, with each length in one group only."""
    ordered = sorted(lengths)
    starts = sorted({ordered[len(ordered) * group // _LENGTH_GROUPS] for group in range(_LENGTH_GROUPS)})
    return [
        [row for row, length in enumerate(lengths) if start <= length < end]
        for start, end in pairwise([*starts, math.inf])
    ]
