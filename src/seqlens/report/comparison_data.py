"""Everything that a comparison of models shows, as numbers and plain text. `sections/comparison.py` lays it out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from seqlens.core.predictor import Units
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.metrics.significance import RESAMPLES, Resampled


@dataclass(frozen=True)
class AttentionMap:
    """Where in the source a model looked for each token of one output."""

    source: list[str]
    output: list[str]
    weights: list[list[float]]  # by output token, then by source token


@dataclass(frozen=True)
class AttentionSummary:
    """How a model's cross-attention behaves. All but `labels` describes its sharpest head that is not a sink."""

    labels: Counter[str]  # the number of heads with each label
    focus: float | None  # the mean weight on the most attended token
    forward: float | None  # the fraction of steps at which that token moves forward
    shares: dict[str, float] | None  # of position, tokens and context in the score

    def as_json(self) -> dict[str, Any]:
        return {"labels": dict(self.labels), "focus": self.focus, "forward": self.forward, "shares": self.shares}


@dataclass(frozen=True)
class ComparedModel:
    """Everything that was measured on one of the models."""

    name: str
    description: str
    parameters: int | None
    megabytes: float | None
    inputs_per_second: float
    evaluation: Evaluation
    resampled: Resampled  # the score that ranks the models, with its bootstrap resamples
    attention: AttentionSummary | None
    agreement: dict[str, float] | None  # of its attention with the statistical word links: precision, recall and f1
    attention_maps: list[AttentionMap | None]  # one for each shown input

    @property
    def score(self) -> float:
        return self.resampled.score

    def p_value(self, other: "ComparedModel") -> float:
        """Return the probability of so large a difference in score if the two models were equally good."""
        return self.resampled.p_value(other.resampled)


@dataclass(frozen=True)
class ComparisonData:
    """The measurements of several models on one test set."""

    models: Sequence[ComparedModel]
    metric: str  # the score that ranks them
    shown_rows: list[int]  # the inputs that the page shows as examples
    aligner: str | None  # says where the statistical word links came from

    @property
    def baseline(self) -> ComparedModel:
        """The first model, which the others are tested against."""
        return self.models[0]

    @property
    def source_units(self) -> Units:
        """What the lengths of the sources are counted in."""
        return self.baseline.evaluation.source_units

    @property
    def ranked(self) -> list[ComparedModel]:
        """The models from the best to the worst."""
        higher_is_better = self.metric not in LOWER_IS_BETTER
        return sorted(self.models, key=lambda model: model.score, reverse=higher_is_better)

    @property
    def cautions(self) -> list[str]:
        """What a reader of the scores should beware of, first about the test set and then about each model."""
        cautions = list(self.baseline.evaluation.scoring.cautions)
        for model in self.models:
            evaluation = model.evaluation
            own = [caution for caution in evaluation.cautions if caution not in evaluation.scoring.cautions]
            cautions += [f"{model.name}: {caution}" for caution in own]
        return cautions

    def buckets(self, model: ComparedModel) -> list[dict[str, float]]:
        """Return a model's scores by the length of the source, for the lengths at which the metric is defined."""
        return model.evaluation.buckets_with(self.metric)

    def rows_ahead(self) -> list[list[int]]:
        """Return, for each model, the inputs on which its output is better than any other, the largest lead first."""
        scores = []
        for model in self.models:
            evaluation = model.evaluation
            scores.append(evaluation.qualities("accuracy"))
            if "chrf" in evaluation.scores:
                scores[-1] += evaluation.qualities("chrf")
        rows = []
        for index, own in enumerate(scores):
            leads = own - np.delete(scores, index, axis=0).max(axis=0)
            rows.append([row for row in np.argsort(-leads, kind="stable").tolist() if leads[row] > 0])
        return rows

    def pairs(self) -> list[dict[str, Any]]:
        """Test each model against each worse one."""
        return [
            {
                "better": better.name,
                "worse": worse.name,
                "difference": better.score - worse.score,
                "p_value": better.p_value(worse),
            }
            for better, worse in combinations(self.ranked, 2)
        ]

    def as_json(self) -> dict[str, Any]:
        """Return the content of comparison.json."""
        return {
            "metric": self.metric,
            "bleu_signature": self.baseline.evaluation.bleu_signature,
            "examples": len(self.baseline.evaluation.inputs),
            "resamples": RESAMPLES,
            "aligner": self.aligner,
            "models": [self._model_json(model) for model in self.models],
            "pairs": self.pairs(),
        }

    def _model_json(self, model: ComparedModel) -> dict[str, Any]:
        p_value = None
        if model is not self.baseline:
            p_value = model.p_value(self.baseline)
        attention = None
        if model.attention is not None:
            attention = model.attention.as_json()
        return {
            "name": model.name,
            "description": model.description,
            "scores": model.evaluation.scores,
            "bleu_signature": model.evaluation.bleu_signature,
            "interval": list(model.resampled.interval),
            "p_value": p_value,
            "parameters": model.parameters,
            "megabytes": model.megabytes,
            "inputs_per_second": model.inputs_per_second,
            "by_length": model.evaluation.by_length,
            "attention": attention,
            "agreement": model.agreement,
        }
