"""Evaluating a predictor on a set of examples, overall and by the length of the source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from seqlens.core.examples import Example, Prediction, group_references
from seqlens.core.predictor import Predictor, ReferenceNormalizer, Scorer, SearchOptions, TextModel
from seqlens.metrics.scores import METRICS, applicable_metrics, split_units

_NUM_LENGTH_BUCKETS = 5
_MAX_LOG_PERPLEXITY = 700  # a little more would overflow a float


@dataclass(frozen=True)
class Evaluation:
    """A model's predictions for a set of examples, and their scores.

    `inputs`, `references` and `predictions` have one entry for each distinct input. A `TextModel` has no predictions.
    """

    inputs: list[Example]
    references: list[list[str]]
    predictions: list[Prediction]
    scores: dict[str, float]
    by_length: list[dict[str, float]]  # for each bucket: min_length, max_length, examples and its scores

    def as_json(self) -> dict[str, Any]:
        return {**self.scores, "examples": len(self.inputs), "by_length": self.by_length}


def evaluate(
    predictor: Predictor,
    examples: Sequence[Example],
    options: SearchOptions,
    samples: int | None = None,
    prefix: str = "",
) -> Evaluation:
    """Predict an output for each distinct input, and score the outputs by every metric that applies.

    Args:
        predictor: The model to evaluate.
        examples: Inputs with their targets. Examples that share an input give it several references.
        options: How to search for the outputs.
        samples: For a `TextModel` whose likelihood has to be estimated, the number of samples to draw.
        prefix: A prefix that the sources begin with, which does not count towards their lengths.
    """
    inputs, references = group_references(examples)
    if isinstance(predictor, TextModel):
        return Evaluation(inputs, references, [], predictor.likelihood(examples, samples), [])
    if isinstance(predictor, ReferenceNormalizer):
        references = [list(map(predictor.normalize_reference, texts)) for texts in references]
    predictions = predictor.search(inputs, options)
    metric_names = applicable_metrics(references, predictor.target_units)

    def score_rows(rows: Sequence[int]) -> dict[str, float]:
        outputs = [predictions[row].text for row in rows]
        their_references = [references[row] for row in rows]
        return {name: METRICS[name](outputs, their_references, predictor.target_units) for name in metric_names}

    scores = score_rows(range(len(inputs)))
    if isinstance(predictor, Scorer):
        target_perplexity = perplexity(predictor, examples)
        if target_perplexity is not None:
            scores["perplexity"] = target_perplexity

    sources = [example.source.removeprefix(prefix) for example in inputs]
    lengths = [len(split_units(source, predictor.source_units)) for source in sources]
    by_length = []
    for rows in _length_buckets(lengths):
        bucket_lengths = [lengths[row] for row in rows]
        bucket = {"min_length": min(bucket_lengths), "max_length": max(bucket_lengths), "examples": len(rows)}
        by_length.append({**bucket, **score_rows(rows)})
    return Evaluation(inputs, references, predictions, scores, by_length)


def perplexity(scorer: Scorer, examples: Sequence[Example]) -> float | None:
    """Return the perplexity of the examples' targets, or None if the model can score none of them.

    It is per token of the model's own, so it compares only models that share a tokenizer.
    """
    is_classifier = isinstance(scorer, Predictor) and scorer.target_units == "labels"
    log_probs = []
    for token_log_probs in scorer.token_log_probs(examples):
        if not token_log_probs:
            continue
        if is_classifier:
            log_probs.append(token_log_probs[0])  # the end token after a label is certain
        else:
            log_probs.extend(token_log_probs)
    if not log_probs:
        return None
    mean_loss = -sum(log_probs) / len(log_probs)
    return math.exp(min(mean_loss, _MAX_LOG_PERPLEXITY))


def _length_buckets(lengths: Sequence[int]) -> list[list[int]]:
    """Group the rows into buckets of about equal size, shortest first. All rows of one length share a bucket."""
    sorted_lengths = sorted(lengths)
    quantile_rows = [len(lengths) * bucket // _NUM_LENGTH_BUCKETS for bucket in range(_NUM_LENGTH_BUCKETS)]
    lower_bounds = sorted({sorted_lengths[row] for row in quantile_rows})
    buckets = []
    for low, high in pairwise([*lower_bounds, math.inf]):
        buckets.append([row for row, length in enumerate(lengths) if low <= length < high])
    return buckets
