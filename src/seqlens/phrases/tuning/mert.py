"""Minimum error rate training (Och 2003): exact line searches for the weights under which n-best lists score best."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Float64, Int32, Int64

from seqlens.phrases.kernels import kernel
from seqlens.phrases.tuning.bleu import STATISTICS, bleu

_SWEEPS = 3
_LEAST_GAIN = 0.01  # in BLEU, of a sweep that is followed by another
_MARGIN = 0.01  # kept from a step where translations tie
_LONGEST_STEP = 0.3  # of weights whose sizes sum to one; the lists say little about what lies further away


class Pool(NamedTuple):
    """All the translations found so far, sentence by sentence, with their features less those of the first."""

    starts: Int64[np.ndarray, " sentence+1"]
    features: Float32[np.ndarray, "weight translation"]
    statistics: Int32[np.ndarray, "translation statistic"]


def optimize(
    pool: Pool,
    start: Float64[np.ndarray, " weight"],
    times: Int64[np.ndarray, " sentence"],
    stiffness: float,
    chance: np.random.Generator,
) -> Float64[np.ndarray, " weight"]:
    """Raise BLEU - stiffness × ‖weights - start‖² (Galley et al. 2013). Each sentence counts `times` times.

    It climbs along each axis, and along as many random directions (Cer, Jurafsky and Manning 2008).
    """
    varying = np.array([row.any() for row in pool.features])
    axes, weights, reached = np.eye(len(start))[varying], start, -math.inf
    for _ in range(_SWEEPS):
        before, scores = reached, _combine(pool, weights)
        for direction in chance.permutation(np.vstack([axes, chance.normal(size=axes.shape) * varying])):
            direction = direction / np.linalg.norm(direction)
            slopes, nearest = _combine(pool, direction), float((start - weights) @ direction)
            step, score = line_search(pool, scores, slopes, times, nearest, stiffness)
            weights = weights + step * direction
            scores += np.float32(step) * slopes
            reached = score - stiffness * float(np.square(weights - start).sum())
        if reached < before + _LEAST_GAIN:
            break
    return normalized(weights)


def normalized(weights: Float64[np.ndarray, " weight"]) -> Float64[np.ndarray, " weight"]:
    return weights / (np.abs(weights).sum() or 1)


def line_search(
    pool: Pool,
    scores: Float32[np.ndarray, " translation"],
    slopes: Float32[np.ndarray, " translation"],
    times: Int64[np.ndarray, " sentence"],
    nearest: float,
    stiffness: float,
) -> tuple[float, float]:
    """The step that maximises BLEU - stiffness × (step - nearest)², and its BLEU.

    Each sentence is given its best translation by `scores + step × slopes`.
    """
    steps, changes, totals = np.empty(len(scores)), np.empty((len(scores), 3), np.int32), np.zeros(STATISTICS)
    count = _envelopes(pool, scores, slopes, times, steps, changes, totals)
    order = np.argsort(steps[:count], kind="stable")
    return _sweep(pool, steps[order], changes[order], totals, nearest, stiffness)


def _combine(pool: Pool, weights: Float64[np.ndarray, " weight"]) -> Float32[np.ndarray, " translation"]:
    total = np.zeros(pool.features.shape[1], np.float32)
    _add_rows(pool.features, weights.astype(np.float32), total)  # BLAS would start threads within our threads
    return total


@kernel
def _add_rows(
    rows: Float32[np.ndarray, "row column"], weights: Float32[np.ndarray, " row"], total: Float32[np.ndarray, " column"]
) -> None:
    for index in range(len(weights)):
        row, weight = rows[index], weights[index]
        if weight:
            for column in range(len(total)):
                total[column] += weight * row[column]


@kernel
def _envelopes(
    pool: Pool,
    all_scores: Float32[np.ndarray, " translation"],
    all_slopes: Float32[np.ndarray, " translation"],
    times: Int64[np.ndarray, " sentence"],
    steps: Float64[np.ndarray, " translation"],
    changes: Int32[np.ndarray, "translation 3"],
    totals: Float64[np.ndarray, " statistic"],
) -> int:
    """Sum the statistics at the leftmost step, and list each step where a sentence's best translation changes."""
    count = 0
    for sentence in range(len(times)):
        if not times[sentence]:
            continue
        first, last = pool.starts[sentence], pool.starts[sentence + 1]
        scores, slopes, top = all_scores[first:last], all_slopes[first:last], 0
        for line in range(len(scores)):
            if scores[line] - _LONGEST_STEP * slopes[line] > scores[top] - _LONGEST_STEP * slopes[top]:
                top = line
        for statistic in range(STATISTICS):
            totals[statistic] += times[sentence] * pool.statistics[first + top, statistic]
        while True:
            following, step, height, slope = -1, _LONGEST_STEP, np.float64(scores[top]), np.float64(slopes[top])
            for line in range(len(scores)):
                gain, gap = slopes[line] - slope, height - scores[line]
                if gap < step * gain and gain > 0:
                    following, step = line, gap / gain
            if following < 0:
                break
            steps[count] = step
            changes[count, 0], changes[count, 1], changes[count, 2] = first + top, first + following, times[sentence]
            top, count = following, count + 1
    return count


@kernel
def _sweep(
    pool: Pool,
    steps: Float64[np.ndarray, " change"],
    changes: Int32[np.ndarray, "change 3"],
    totals: Float64[np.ndarray, " statistic"],
    nearest: float,
    stiffness: float,
) -> tuple[float, float]:
    best_step, best_bleu, best, left = 0.0, 0.0, -math.inf, -_LONGEST_STEP
    for index in range(len(steps) + 1):
        right = steps[index] if index < len(steps) else _LONGEST_STEP
        if right > left + 1e-7:
            margin = min((right - left) / 2, _MARGIN)
            step, score = min(max(nearest, left + margin), right - margin), bleu(totals)
            if score - stiffness * (step - nearest) ** 2 > best:
                best_step, best_bleu, best = step, score, score - stiffness * (step - nearest) ** 2
        if index < len(steps):
            old, new, left = pool.statistics[changes[index, 0]], pool.statistics[changes[index, 1]], right
            for statistic in range(STATISTICS):
                totals[statistic] += changes[index, 2] * (new[statistic] - old[statistic])
    return best_step, best_bleu
