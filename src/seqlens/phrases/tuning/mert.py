"""Minimum error rate training (Och 2003): exact line searches for the weights under which n-best lists score best.

Along a direction in the space of weights, each translation's score is a line: score + step × slope. A sentence's best
translation changes only where the upper envelope of its lines bends, so BLEU is constant between those steps.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Float64, Int32, Int64

from seqlens.phrases.kernels import kernel
from seqlens.phrases.tuning.bleu import NUM_STATISTICS, bleu

_MAX_SWEEPS = 3
_MIN_GAIN = 0.01  # in BLEU; a sweep that gains less is the last
_MARGIN = 0.01  # how far a step keeps away from a point where translations tie
_MIN_INTERVAL = 1e-7  # narrower intervals between two changes are passed over
_MAX_STEP = 0.3  # for weights whose absolute values sum to one; the lists say little about what lies further away

# The columns of a change of one sentence's best translation.
_OLD = 0  # the best translation before the step
_NEW = 1  # the best translation after it
_COUNT = 2  # how many times the sentence counts


class NBestPool(NamedTuple):
    """All the translations found so far, sentence by sentence."""

    starts: Int64[np.ndarray, " sentence+1"]  # the first translation of each sentence
    features: Float32[np.ndarray, "weight translation"]  # less those of the sentence's first translation
    statistics: Int32[np.ndarray, "translation statistic"]  # of BLEU


def optimize_weights(
    pool: NBestPool,
    initial: Float64[np.ndarray, " weight"],
    sentence_counts: Int64[np.ndarray, " sentence"],
    stiffness: float,
    rng: np.random.Generator,
) -> Float64[np.ndarray, " weight"]:
    """Return normalised weights that raise BLEU - stiffness × ‖weights - initial‖² (Galley et al. 2013).

    Each sweep searches along every axis, and along as many random directions (Cer, Jurafsky and Manning 2008).

    Args:
        pool: The translations to choose among.
        initial: The weights to start from.
        sentence_counts: How many times each sentence counts, as in a bootstrap sample.
        stiffness: The strength of the L2 penalty.
        rng: Draws the random directions and the order of all directions.
    """
    varies = np.array([row.any() for row in pool.features])
    axes = np.eye(len(initial))[varies]
    weights = initial
    objective = -math.inf
    for _ in range(_MAX_SWEEPS):
        previous_objective = objective
        scores = _weighted_sums(pool, weights)
        random_directions = rng.normal(size=axes.shape) * varies
        directions = rng.permutation(np.vstack([axes, random_directions]))
        for direction in directions:
            direction = direction / np.linalg.norm(direction)
            slopes = _weighted_sums(pool, direction)
            preferred_step = float((initial - weights) @ direction)  # the one that comes nearest the initial weights
            step, bleu_at_step = line_search(pool, scores, slopes, sentence_counts, preferred_step, stiffness)
            weights = weights + step * direction
            scores += np.float32(step) * slopes
            objective = bleu_at_step - stiffness * float(np.square(weights - initial).sum())
        if objective < previous_objective + _MIN_GAIN:
            break
    return l1_normalized(weights)


def l1_normalized(weights: Float64[np.ndarray, " weight"]) -> Float64[np.ndarray, " weight"]:
    """Scale weights so that their absolute values sum to one, unless all are zero. The ranking stays the same."""
    return weights / (np.abs(weights).sum() or 1)


def line_search(
    pool: NBestPool,
    scores: Float32[np.ndarray, " translation"],
    slopes: Float32[np.ndarray, " translation"],
    sentence_counts: Int64[np.ndarray, " sentence"],
    preferred_step: float,
    stiffness: float,
) -> tuple[float, float]:
    """Return the step that maximises BLEU - stiffness × (step - preferred_step)², and the BLEU there.

    At each step, every sentence is given its best translation by `scores + step × slopes`.
    """
    steps = np.empty(len(scores))
    changes = np.empty((len(scores), 3), np.int32)
    totals = np.zeros(NUM_STATISTICS)
    num_changes = _upper_envelopes(pool, scores, slopes, sentence_counts, steps, changes, totals)
    order = np.argsort(steps[:num_changes], kind="stable")
    return _best_step(pool, steps[order], changes[order], totals, preferred_step, stiffness)


def _weighted_sums(pool: NBestPool, weights: Float64[np.ndarray, " weight"]) -> Float32[np.ndarray, " translation"]:
    """Return `weights @ pool.features`, but without BLAS, which would start threads within our threads."""
    sums = np.zeros(pool.features.shape[1], np.float32)
    _add_weighted_rows(pool.features, weights.astype(np.float32), sums)
    return sums


@kernel
def _add_weighted_rows(
    rows: Float32[np.ndarray, "row column"], weights: Float32[np.ndarray, " row"], sums: Float32[np.ndarray, " column"]
) -> None:
    """Add `weights @ rows` to `sums`."""
    for index in range(len(weights)):
        row = rows[index]
        weight = weights[index]
        if weight:
            for column in range(len(sums)):
                sums[column] += weight * row[column]


@kernel
def _upper_envelopes(
    pool: NBestPool,
    all_scores: Float32[np.ndarray, " translation"],
    all_slopes: Float32[np.ndarray, " translation"],
    sentence_counts: Int64[np.ndarray, " sentence"],
    steps: Float64[np.ndarray, " translation"],
    changes: Int32[np.ndarray, "translation 3"],
    totals: Float64[np.ndarray, " statistic"],
) -> int:
    """List each step at which some sentence's best translation changes, and return how many there are.

    Args:
        pool: The translations.
        all_scores: The score of each translation at step 0.
        all_slopes: How fast each score grows with the step.
        sentence_counts: How many times each sentence counts.
        steps: Receives the step of each change.
        changes: Receives the columns `_OLD`, `_NEW` and `_COUNT` of each change.
        totals: Arrives as zeros, and receives the BLEU statistics of the best translations at the leftmost step.
    """
    num_changes = 0
    for sentence in range(len(sentence_counts)):
        count = sentence_counts[sentence]
        if count == 0:
            continue
        first = pool.starts[sentence]
        end = pool.starts[sentence + 1]
        scores = all_scores[first:end]
        slopes = all_slopes[first:end]

        top = 0
        for line in range(len(scores)):
            if scores[line] - _MAX_STEP * slopes[line] > scores[top] - _MAX_STEP * slopes[top]:
                top = line
        for statistic in range(NUM_STATISTICS):
            totals[statistic] += count * pool.statistics[first + top, statistic]

        # Walk to the right. The next top line is the steeper one that crosses the current one first.
        while True:
            top_score = np.float64(scores[top])
            top_slope = np.float64(slopes[top])
            next_top = -1
            crossing = _MAX_STEP
            for line in range(len(scores)):
                extra_slope = slopes[line] - top_slope
                deficit = top_score - scores[line]
                if deficit < crossing * extra_slope and extra_slope > 0:
                    next_top = line
                    crossing = deficit / extra_slope
            if next_top < 0:
                break
            steps[num_changes] = crossing
            changes[num_changes, _OLD] = first + top
            changes[num_changes, _NEW] = first + next_top
            changes[num_changes, _COUNT] = count
            num_changes += 1
            top = next_top
    return num_changes


@kernel
def _best_step(
    pool: NBestPool,
    steps: Float64[np.ndarray, " change"],
    changes: Int32[np.ndarray, "change 3"],
    totals: Float64[np.ndarray, " statistic"],
    preferred_step: float,
    stiffness: float,
) -> tuple[float, float]:
    """Try one step in each interval between two changes, from left to right. Return the best step and its BLEU.

    `steps`, `changes` and `totals` come from `_upper_envelopes`, with the first two sorted by step.
    """
    best_step = 0.0
    best_bleu = 0.0
    best_objective = -math.inf
    left = -_MAX_STEP
    for index in range(len(steps) + 1):
        is_last = index == len(steps)
        right = _MAX_STEP if is_last else steps[index]
        if right > left + _MIN_INTERVAL:
            margin = min((right - left) / 2, _MARGIN)
            step = min(max(preferred_step, left + margin), right - margin)
            bleu_at_step = bleu(totals)
            objective = bleu_at_step - stiffness * (step - preferred_step) ** 2
            if objective > best_objective:
                best_step = step
                best_bleu = bleu_at_step
                best_objective = objective
        if not is_last:
            old = pool.statistics[changes[index, _OLD]]
            new = pool.statistics[changes[index, _NEW]]
            for statistic in range(NUM_STATISTICS):
                totals[statistic] += changes[index, _COUNT] * (new[statistic] - old[statistic])
            left = right
    return best_step, best_bleu
