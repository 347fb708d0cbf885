"""What a comparison of models holds, as numbers and plain text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from seqlens.core.predictor import Units
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.scores import LOWER_IS_BETTER
from seqlens.metrics.significance import RESAMPLES, Resampled


@dataclass(frozen=True)
class Picture:
    """Where a model looked for each token of one output."""

    source: list[str]
    output: list[str]
    weights: list[list[float]]


@dataclass(frozen=True)
class Attending:
    """A model's heads over the source. `focus`, `forward` and `shares` are those of its sharpest that is no sink."""

    labels: Counter[str]
    focus: float | None
    forward: float | None
    shares: dict[str, float] | None


@dataclass(frozen=True)
class Entrant:
    name: str
    description: str
    parameters: int | None
    megabytes: float | None
    inputs_per_second: float
    evaluation: Evaluation
    resampled: Resampled
    attending: Attending | None
    agreement: dict[str, float] | None  # of its attention with the statistical links: precision, recall and f1
    pictures: list[Picture | None]  # for each shown input


@dataclass(frozen=True)
class Contest:
    """The first entrant is the baseline."""

    entrants: Sequence[Entrant]
    metric: str
    source_units: Units
    shown: list[int]  # the inputs that have pictures
    aligner: str | None  # where the statistical links came from

    @property
    def ranked(self) -> list[Entrant]:
        sign = 1 if self.metric in LOWER_IS_BETTER else -1
        return sorted(self.entrants, key=lambda entrant: sign * entrant.resampled.score)

    def pairs(self) -> list[dict[str, Any]]:
        """Each model against each worse one."""
        return [
            {
                "better": better.name,
                "worse": worse.name,
                "difference": better.resampled.score - worse.resampled.score,
                "p_value": better.resampled.p_value(worse.resampled),
            }
            for better, worse in combinations(self.ranked, 2)
        ]

    def as_json(self) -> dict[str, Any]:
        baseline = self.entrants[0]
        models = [
            {
                "name": each.name,
                "description": each.description,
                "scores": each.evaluation.scores,
                "interval": list(each.resampled.interval),
                "p_value": None if each is baseline else each.resampled.p_value(baseline.resampled),
                "parameters": each.parameters,
                "megabytes": each.megabytes,
                "inputs_per_second": each.inputs_per_second,
                "by_length": each.evaluation.by_length,
                "attention": each.attending and vars(each.attending) | {"labels": dict(each.attending.labels)},
                "agreement": each.agreement,
            }
            for each in self.entrants
        ]
        head = {"metric": self.metric, "examples": len(baseline.evaluation.inputs), "resamples": RESAMPLES}
        return head | {"aligner": self.aligner, "models": models, "pairs": self.pairs()}
