"""An output's confidence: a logistic function of its evidence, with weights that validation has calibrated."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from seqlens.core.examples import Prediction
from seqlens.core.lengths import ExpectedLengths
from seqlens.core.predictor import Units
from seqlens.metrics.evidence import gather_evidence

Measure = Literal["accuracy", "chrf"]
Engine = Literal["network", "phrases"]

_MAX_LOGIT = 30


@dataclass(frozen=True)
class Calibration:
    """The weight of each kind of evidence. This is what a model's folder stores.

    Attributes:
        measure: What a confidence predicts: the chance that the output is right, or its chrF / 100.
        with_rivals: The weights for an output that has other candidates beside it.
        alone: The weights for one that has none, as after a greedy search.
        inputs: The number of validation inputs that the weights were fitted on. Without any, they are the usual ones.
    """

    measure: Measure
    with_rivals: dict[str, float]
    alone: dict[str, float]
    inputs: int = 0

    def confidence(self, evidence: Mapping[str, float]) -> float:
        weights = self.with_rivals if "share" in evidence else self.alone
        logit = sum(weight * evidence.get(name, 0) for name, weight in weights.items())
        return 1 / (1 + math.exp(-max(logit, -_MAX_LOGIT)))


# Validation data seldom shows these faults, so their weights are set and not fitted.
_FAULTS = {
    "unknown": -1.0,
    "twins": -0.2,
    "long_input": -8.0,
    "short_output": -1.5,
    "truncated": -4.0,
    "remembered": 1.0,
}
_FAULTS_OF_SENTENCES = {"unknown": -0.1, "long_input": -1.5, "short_output": -0.5, "truncated": -1.0, "remembered": 1.0}

# The other weights were fitted on the validation outputs of several models together, and rounded.
_OF_SENTENCES = _FAULTS_OF_SENTENCES | {"bias": 1.6, "mean_log_prob": 2.0}
_OF_PHRASED_SENTENCES = _FAULTS_OF_SENTENCES | {"bias": 1.5, "mean_log_prob": 0.6, "unknown": -0.4}
_OF_PHRASED_WORDS = _FAULTS | {"bias": 1.9, "mean_log_prob": 1.9}
_USUAL: dict[tuple[Engine, Measure], Calibration] = {
    ("network", "accuracy"): Calibration(
        "accuracy",
        with_rivals=_FAULTS | {"bias": -0.2, "share": 0.5, "probability": 0.35, "disagreement": -0.2},
        alone=_FAULTS | {"bias": 0.1, "probability": 0.7},
    ),
    ("network", "chrf"): Calibration("chrf", _OF_SENTENCES, _OF_SENTENCES),
    ("phrases", "accuracy"): Calibration(
        "accuracy", _OF_PHRASED_WORDS | {"bias": 2.8, "share": 1.0}, _OF_PHRASED_WORDS
    ),
    ("phrases", "chrf"): Calibration("chrf", _OF_PHRASED_SENTENCES, _OF_PHRASED_SENTENCES),
}


def usual_calibration(engine: Engine, measure: Measure) -> Calibration:
    """Return the weights of a model that validation has not calibrated. Calibrating also starts from them."""
    return _USUAL[engine, measure]


def usual_measure(target_units: Units) -> Measure:
    """Return what a confidence is taken to predict, where no validation data says whether outputs are sentences."""
    if target_units == "words":
        return "chrf"
    return "accuracy"


@dataclass(frozen=True)
class ConfidenceModel:
    """Gives predictions their confidence.

    Attributes:
        calibration: The weights.
        engine: The kind of model whose scores are read.
        lengths: What training showed.
        smoothing: The label smoothing of training.
    """

    calibration: Calibration = field(default_factory=lambda: usual_calibration("network", "chrf"))
    engine: Engine = "network"
    lengths: ExpectedLengths = field(default_factory=ExpectedLengths)
    smoothing: float = 0.0

    def judge(self, predictions: Sequence[Prediction], nbest: int) -> list[Prediction]:
        """Add the evidence and the confidence to each prediction that has an output, and keep `nbest` candidates."""
        judged = []
        for prediction in predictions:
            if prediction.candidates:
                evidence = gather_evidence(prediction, self.lengths, self.smoothing)
                confidence = self.calibration.confidence(evidence)
                candidates = prediction.candidates[:nbest]
                prediction = replace(prediction, candidates=candidates, confidence=confidence, evidence=evidence)
            judged.append(prediction)
        return judged
