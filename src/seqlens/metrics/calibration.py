"""Fitting the weights of the confidence to validation outputs, by logistic regression with a Gaussian prior.

The prior is centred on the usual weights, so a handful of outputs moves them little.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float64

from seqlens.metrics.confidence import Calibration, Engine, Measure, usual_calibration
from seqlens.metrics.evaluation import Evaluation
from seqlens.metrics.evidence import SPREADS

_FOLDS = 5
_FROM_RIVALS = ("share", "margin", "agreement")
_CHRF_WORTH = 8  # a chrF varies far less than a right or wrong with the same mean, and so tells as much as this many
_MAX_NEWTON_STEPS = 50
_MAX_STEP = 1.0  # for any weight; a full step may overshoot where the start is far off
_TOLERANCE = 1e-5


def calibrate(evaluation: Evaluation, engine: Engine) -> tuple[Calibration, Evaluation]:
    """Fit a calibration to an evaluation whose predictions have their evidence.

    Returns:
        The calibration, and the evaluation with new confidences. Each of those comes from weights that were fitted
        without its own output, so that their reliability does not flatter.
    """
    measure: Measure = "chrf" if evaluation.scoring.main_metric == "bleu" else "accuracy"
    usual = usual_calibration(engine, measure)
    qualities = evaluation.qualities(measure)
    predictions = list(evaluation.predictions)
    answered = [row for row, prediction in enumerate(predictions) if prediction.candidates]

    def fitted(rows: Sequence[int]) -> Calibration:
        return fit_calibration([predictions[row].evidence for row in rows], qualities[list(rows)], usual)

    for fold in range(_FOLDS):
        others = fitted([row for index, row in enumerate(answered) if index % _FOLDS != fold])
        for row in answered[fold::_FOLDS]:
            predictions[row] = replace(predictions[row], confidence=others.confidence(predictions[row].evidence))
    return fitted(answered), replace(evaluation, predictions=predictions, measure=measure)


def fit_calibration(
    evidence: Sequence[Mapping[str, float]], qualities: Float64[np.ndarray, " output"], usual: Calibration
) -> Calibration:
    """Fit both sets of weights to outputs whose qualities are between 0 and 1."""
    worth = _CHRF_WORTH if usual.measure == "chrf" else 1
    have_rivals = [row for row, values in enumerate(evidence) if "share" in values]
    own_names = [name for name in SPREADS if name not in _FROM_RIVALS]
    return Calibration(
        measure=usual.measure,
        with_rivals=_fit(
            list(SPREADS), [evidence[row] for row in have_rivals], qualities[have_rivals], usual.with_rivals, worth
        ),
        alone=_fit(own_names, evidence, qualities, usual.alone, worth),
        inputs=len(evidence),
    )


def _fit(
    names: Sequence[str],
    evidence: Sequence[Mapping[str, float]],
    qualities: Float64[np.ndarray, " output"],
    usual: Mapping[str, float],
    worth: float,
) -> dict[str, float]:
    """Find the likeliest weights by Newton's method."""
    inputs = np.array([[values.get(name, 0.0) for name in names] for values in evidence]).reshape(-1, len(names))
    prior = np.array([usual.get(name, 0.0) for name in names])
    precision = np.array([SPREADS[name] ** -2 for name in names])
    weights = prior
    for _ in range(_MAX_NEWTON_STEPS):
        confidences = (1 + np.tanh(inputs @ weights / 2)) / 2
        gradient = worth * inputs.T @ (confidences - qualities) + precision * (weights - prior)
        hessian = worth * (inputs.T * (confidences * (1 - confidences))) @ inputs + np.diag(precision)
        step = np.linalg.solve(hessian, gradient)
        largest = np.abs(step).max()
        weights = weights - step / max(1, largest / _MAX_STEP)
        if largest < _TOLERANCE:
            break
    return dict(zip(names, weights.round(4).tolist(), strict=True))
