"""Evaluating a predictor on a set of examples, overall and by length."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Float64

from seqlens.core.deadline import slices_until
from seqlens.core.examples import Example, InputKey, Prediction
from seqlens.core.log import log
from seqlens.core.predictor import Predictor, Scorer, SearchOptions, TextModel, Units
from seqlens.metrics.bleu import Bleu
from seqlens.metrics.confidence import ConfidenceModel, Measure
from seqlens.metrics.evidence import RIVALS
from seqlens.metrics.reliability import Reliability
from seqlens.metrics.scoring import Scoring
from seqlens.metrics.units import length_units, split_units

_NUM_LENGTH_BUCKETS = 5
_MAX_LOG_PERPLEXITY = 700  # a little more would overflow a float

Search = Callable[[Sequence[Example]], list[Prediction]]


@dataclass(frozen=True)
class Evaluation:
    """A model's predictions for a set of examples, and their scores.

    `inputs`, `references` and `predictions` have one entry for each distinct input. A `TextModel` has no predictions.
    """

    scoring: Scoring
    predictions: list[Prediction]
    scores: dict[str, float]
    by_length: list[dict[str, float]]  # for each bucket: min_length, max_length, examples and its scores
    source_units: Units  # of those lengths
    by_target_length: list[dict[str, float]] = field(default_factory=list)  # that of the first reference
    measure: Measure | None = None  # what the confidences predict, if the predictions have any

    @property
    def inputs(self) -> list[Example]:
        return self.scoring.inputs

    @property
    def references(self) -> list[list[str]]:
        return self.scoring.references

    @cached_property
    def bleu_signature(self) -> str | None:
        """sacreBLEU's signature, or None if there is no BLEU."""
        if "bleu" not in self.scores:
            return None
        return self.scoring.bleu_signature()

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader of the scores should beware of, in whole sentences."""
        if not self.predictions:
            return []
        outputs = [prediction.text for prediction in self.predictions]
        return self.scoring.cautions + self.scoring.cautions_about(outputs)

    @cached_property
    def reliability(self) -> Reliability | None:
        """How the confidences agree with the outputs' qualities, or None if there are none."""
        if self.measure is None or self.measure not in self.scores:
            return None
        confidences = np.array([prediction.confidence or 0.0 for prediction in self.predictions])
        return Reliability(self.measure, confidences, self.qualities(self.measure))

    def qualities(self, measure: Measure) -> Float64[np.ndarray, " input"]:
        """Return the score of each input's own output, from 0 to 1."""
        statistics = self.scoring.statistics(measure, [prediction.text for prediction in self.predictions])
        return np.array([self.scoring.metrics[measure].from_totals(counts) / 100 for counts in statistics])

    def buckets_with(self, metric: str, side: str = "source") -> list[dict[str, float]]:
        """Return a side's buckets that have this score. One whose references are all empty lacks some."""
        buckets = self.by_length if side == "source" else self.by_target_length
        return [bucket for bucket in buckets if metric in bucket]

    def as_json(self) -> dict[str, Any]:
        """Return what `evaluate` prints. The signature stands once, so that each bucket holds only numbers."""
        result: dict[str, Any] = dict(self.scores)
        if self.bleu_signature:
            result["bleu_signature"] = self.bleu_signature
        if self.reliability is not None:
            result |= self.reliability.as_json()
        result |= {"examples": len(self.inputs), "by_length": self.by_length}
        if self.by_target_length:
            result["by_target_length"] = self.by_target_length
        return result


def evaluate(
    predictor: Predictor,
    examples: Sequence[Example],
    options: SearchOptions,
    samples: int | None = None,
    prefix: str = "",
    deadline: float | None = None,
    confidence: ConfidenceModel | None = None,
    search: Search | None = None,
) -> Evaluation:
    """Predict an output for each distinct input, score the outputs, and log what a reader of the scores should know.

    Args:
        predictor: The model to evaluate.
        examples: Inputs with their targets. Examples that share an input give it several references.
        options: How to search for the outputs.
        samples: For a `TextModel` whose likelihood has to be estimated, the number of samples to draw.
        prefix: A prefix that the sources begin with, which does not count towards their lengths.
        deadline: A time by `time.monotonic` at which the search ends. The scores are then those of a random sample.
        confidence: Gives each output a confidence, whose reliability is then measured too.
        search: What answers the inputs in place of the predictor's own search, with their confidences.
    """
    scoring = Scoring.of(predictor, examples)
    if isinstance(predictor, TextModel):
        return Evaluation(scoring, [], predictor.likelihood(examples, samples), [], predictor.source_units)

    search = search or partial(_plain_search, predictor, options, confidence)
    found = _search_until(deadline, search, scoring.inputs)
    if len(found) < len(scoring.inputs):
        examples = [example for example in examples if example.input in found]
        scoring = Scoring.of(predictor, examples)
    predictions = [found[example.input] for example in scoring.inputs]
    evaluation = score_predictions(scoring, predictions, predictor.source_units, prefix)
    if confidence is not None:
        predictions = [replace(each, candidates=each.candidates[: options.nbest]) for each in predictions]
        evaluation = replace(evaluation, predictions=predictions, measure=confidence.calibration.measure)
    if isinstance(predictor, Scorer):
        target_perplexity = perplexity(predictor, examples)
        if target_perplexity is not None:
            evaluation.scores["perplexity"] = target_perplexity
    _log_notes(evaluation, predictor.target_units)
    return evaluation


def _plain_search(
    predictor: Predictor, options: SearchOptions, confidence: ConfidenceModel | None, inputs: Sequence[Example]
) -> list[Prediction]:
    if confidence is None:
        return predictor.search(inputs, options)
    return confidence.judge(predictor.search(inputs, replace(options, rivals=RIVALS)), options.nbest)


def _search_until(deadline: float | None, search: Search, inputs: Sequence[Example]) -> dict[InputKey, Prediction]:
    if deadline is not None:
        inputs = random.Random(0).sample(inputs, len(inputs))
    found: dict[InputKey, Prediction] = {}
    for part in slices_until(deadline, len(inputs)):
        predictions = search(inputs[part])
        found.update(zip([example.input for example in inputs[part]], predictions, strict=True))
    return found


def score_predictions(
    scoring: Scoring, predictions: list[Prediction], source_units: Units, prefix: str = ""
) -> Evaluation:
    """Score the predictions for `scoring.inputs` by every metric that applies, overall and by length."""
    outputs = [prediction.text for prediction in predictions]
    statistics = {name: scoring.statistics(name, outputs) for name in scoring.applicable}

    def score_part(indices: list[int]) -> dict[str, float]:
        return {
            name: scoring.metrics[name].from_totals(statistics[name][indices].sum(axis=0))
            for name in scoring.applicable_to(indices)
        }

    def score_buckets(texts: Sequence[str], units: Units) -> list[dict[str, float]]:
        lengths = [len(split_units(text, units)) for text in texts]
        buckets = []
        for rows in _length_buckets(lengths):
            bucket_lengths = [lengths[row] for row in rows]
            bucket = {"min_length": min(bucket_lengths), "max_length": max(bucket_lengths), "examples": len(rows)}
            buckets.append({**bucket, **score_part(rows)})
        return buckets

    sources = [example.source.removeprefix(prefix) for example in scoring.inputs]
    source_units = length_units(sources, source_units)
    by_target_length = []
    if scoring.units != "labels":
        by_target_length = score_buckets([references[0] for references in scoring.references], scoring.units)
    scores = score_part(list(range(len(outputs))))
    return Evaluation(
        scoring, predictions, scores, score_buckets(sources, source_units), source_units, by_target_length
    )


def _log_notes(evaluation: Evaluation, token_units: Units) -> None:
    """Log the cautions, and say where a score is not the one that a user who checks it would compute."""
    scoring = evaluation.scoring
    for caution in evaluation.cautions:
        log.warning("%s", caution)
    if scoring.units != token_units and "edit_error" in evaluation.scores:
        log.info("The edit error and the token accuracy count %s.", scoring.units)
    if scoring.main_metric == "bleu" and "row_accuracy" in evaluation.scores and not scoring.bleu.by_row:
        by_row = Bleu(scoring.bleu.tokenizer, scoring.bleu.lowercase, by_row=True)
        log.info(
            "BLEU counts a repeated input once, with all its references. Row by row it is %.2f (%s).",
            by_row.score([prediction.text for prediction in evaluation.predictions], scoring.rows),
            by_row.signature(scoring.rows),
        )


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
    return perplexity_of(log_probs)


def perplexity_of(log_probs: Sequence[float]) -> float:
    """Return the perplexity of some tokens with these natural log-probabilities."""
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
