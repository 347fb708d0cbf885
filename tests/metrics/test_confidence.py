"""The evidence, its calibration, and the measures of reliability."""

import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from seqlens.core.constants import END, PAD
from seqlens.core.examples import Candidate, Prediction
from seqlens.core.lengths import ExpectedLengths
from seqlens.metrics.calibration import fit_calibration
from seqlens.metrics.confidence import ConfidenceModel, usual_calibration
from seqlens.metrics.evidence import SPREADS, gather_evidence
from seqlens.metrics.familiarity import TargetCounts
from seqlens.metrics.reliability import Reliability

USUAL = usual_calibration("network", "accuracy")


def candidate(text, probability, truncated=False):
    each = probability ** (1 / (len(text) + 1))
    log_prob = math.log(probability)
    return Candidate(text, log_prob, log_prob, list(text), [each] * len(text), list(range(len(text))), truncated)


def prediction(*candidates, source="abcd", **fields):
    return Prediction(list(candidates), list(source), **fields)


def test_the_share_is_that_of_the_best_text_among_the_candidates():
    found = prediction(candidate("abc", 0.3), candidate("abd", 0.1), candidate("abc", 0.1))
    evidence = gather_evidence(found, ExpectedLengths(), smoothing=0)
    assert evidence["share"] == pytest.approx(math.log(4))
    assert evidence["probability"] == pytest.approx(math.log(0.3 / 0.7))
    assert evidence.keys() <= SPREADS.keys()


@pytest.mark.parametrize("engine", ["network", "phrases"])
@pytest.mark.parametrize("measure", ["accuracy", "chrf"])
@pytest.mark.parametrize("rivals", [[], [candidate("abd", 0.05)]])
def test_each_fault_lowers_a_confidence_that_was_never_calibrated(engine, measure, rivals):
    model = ConfidenceModel(usual_calibration(engine, measure), engine, ExpectedLengths(max_source=5))
    best = candidate("abc", 0.7)
    predictions = [
        prediction(best, *rivals),
        prediction(best, *rivals, unknown=["a"]),
        prediction(best, *rivals, source="abcdabcdabcd"),
        prediction(candidate("abc", 0.7, truncated=True), *rivals),
        prediction(candidate("abc", 0.06), *rivals),
    ]
    sound, *faulty = (judged.confidence for judged in model.judge(predictions, nbest=1))
    assert 0 < max(faulty) < sound < 1


def test_many_outputs_recover_the_true_weights_and_few_change_little():
    chance = np.random.default_rng(0)
    shares = chance.normal(1, 2, 5000)
    qualities = (chance.random(5000) < 1 / (1 + np.exp(1 - 0.4 * shares))).astype(float)
    evidence = [{"bias": 1, "share": share} for share in shares]
    fitted = fit_calibration(evidence, qualities, USUAL).with_rivals
    assert (fitted["bias"], fitted["share"]) == pytest.approx((-1, 0.4), abs=0.08)
    assert fitted["truncated"] == USUAL.with_rivals["truncated"]

    all_right = fit_calibration(evidence[:3], np.ones(3), USUAL)
    assert all_right.confidence({"bias": 1, "share": 0}) < 0.85
    assert fit_calibration([], np.ones(0), USUAL).confidence(evidence[0]) == USUAL.confidence(evidence[0])


def test_the_measures_of_reliability():
    confidences = np.array([0.15, 0.15, 0.92, 0.92, 0.98, 1.0])
    qualities = np.array([0.0, 1, 0, 1, 1, 1])
    reliability = Reliability("accuracy", confidences, qualities)
    assert reliability.calibration_error == pytest.approx((2 * 0.35 + 4 * (0.955 - 0.75)) / 6)
    assert reliability.auroc == pytest.approx(roc_auc_score(qualities, confidences))
    assert [(row.min_confidence, row.outputs) for row in reliability.coverage] == [(0, 6), (0.2, 4), (0.93, 2)]
    assert Reliability("accuracy", confidences, np.ones(6)).auroc is None


def test_familiarity_interpolates_the_counts_of_all_orders():
    counts = TargetCounts.of([np.array([[5, 6, END, PAD], [5, 7, 6, END]])])
    probabilities = []
    for by_order in ([(2, 7), *[(2, 2)] * 3], [(2, 7), *[(1, 2)] * 3], [(2, 7), (2, 2), (1, 1), (1, 1)]):
        probability = 1e-4
        for of_ngram, of_context in by_order:
            probability = (of_ngram + 5 * probability) / (of_context + 5)
        probabilities.append(np.log(probability))
    strange, known = counts.evidence([[6, 5, END], [5, 6, END]])
    assert known == pytest.approx({"familiar": np.mean(probabilities), "least_familiar": min(probabilities)})
    assert strange["familiar"] < known["familiar"]


def test_the_table_has_the_lowest_threshold_that_gives_95_percent():
    confidences = np.arange(100) / 100
    reliability = Reliability("accuracy", confidences, (confidences > 0.455).astype(float))
    assert next(row for row in reliability.coverage if row.quality >= 0.95).min_confidence == 0.44
