"""For one pair and one direction, the chance that each written word comes from each given word, or from none.

`table[j, i]` arrives as t(written word j | given word i), with the empty word in column `given`, and leaves as the
posterior. Each function returns the log-likelihood of the written words.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from seqlens.phrases.kernels import inner

Table = Float32[np.ndarray, "longest longest+1"]
_NEGLIGIBLE = np.float32(1e-8)  # of a total of one; no jump is so much likelier than another that it could recover


@inner
def ibm_posteriors(table: Table, written: int, given: int, tension: float, empty: float) -> float:
    """Model 2 with p(i | j) ∝ exp(-tension |i/I - j/J|) (Dyer, Chahuneau and Smith 2013).

    Without tension it is Model 1 (Brown et al. 1993). The empty word has the prior `empty`.
    """
    likelihood, step = 0.0, math.exp(-tension / given)
    for j in range(written):
        row = table[j]
        centre = (j + 0.5) / written * given - 0.5
        below = math.floor(centre)
        priors = 0.0
        # The prior falls geometrically on each side of the diagonal.
        prior = math.exp(-tension * (centre - below) / given)
        for i in range(below, -1, -1):
            row[i] *= prior
            priors += prior
            prior *= step
        prior = math.exp(-tension * (below + 1 - centre) / given)
        for i in range(below + 1, given):
            row[i] *= prior
            priors += prior
            prior *= step
        row[given] *= priors * empty / (1 - empty)
        total = 0.0
        for i in range(given + 1):
            total += row[i]
        scale = np.float32(1 / total)
        for i in range(given + 1):
            row[i] *= scale
        likelihood += math.log(total * (1 - empty) / priors)
    return likelihood


class Trellis(NamedTuple):
    """Room for the HMM. Place p means that the last linked word was p - 1, so place 0 is the start."""

    reached: Float32[np.ndarray, "longest+1 longest+1"]  # the forward probability of each place before word j
    arrived: Float32[np.ndarray, "longest longest"]  # that of word j being linked to i
    scales: Float32[np.ndarray, " longest"]
    leaving: Float32[np.ndarray, " longest+1"]  # for each place, what turns jump weights into probabilities
    onward: Float32[np.ndarray, " longest+1"]  # the backward probability of each place
    landing: Float32[np.ndarray, " longest"]

    @staticmethod
    def of(longest: int) -> "Trellis":
        size = longest + 1
        return Trellis(*np.zeros((2, size, size), np.float32), *np.zeros((4, size), np.float32))


@inner
def hmm_posteriors(
    table: Table,
    written: int,
    given: int,
    jumps: Float32[np.ndarray, " jump"],
    empty: float,
    trellis: Trellis,
    jump_counts: Float32[np.ndarray, " jump"],
) -> float:
    """p(i | last i) ∝ jumps[i - last i] (Vogel, Ney and Tillmann 1996), by the forward-backward algorithm.

    The empty word keeps the place (Och and Ney 2003). The last jump is to just beyond the end. The middle of `jumps`
    is a step of one forward.
    """
    reached, arrived, scales, leaving, onward, landing = trellis
    middle, stay = len(jumps) // 2, np.float32(empty)
    for place in range(given + 1):
        weights, total = jumps[middle - place :], np.float32(0)
        for i in range(given):
            total += weights[i]
        leaving[place] = (1 - stay) / total
        reached[0, place] = place == 0

    likelihood = 0.0
    for j in range(written):
        now, then, linked, row = reached[j], reached[j + 1], arrived[j], table[j]
        for i in range(given):
            linked[i] = 0
        for place in range(given + 1):
            if now[place] > _NEGLIGIBLE:
                weights, mass = jumps[middle - place :], now[place] * leaving[place]
                for i in range(given):
                    linked[i] += mass * weights[i]
        total = unlinked = stay * row[given]
        for i in range(given):
            linked[i] *= row[i]
            total += linked[i]
        scales[j] = scale = np.float32(1) / total
        then[0] = now[0] * unlinked * scale
        for i in range(given):
            linked[i] *= scale
            then[i + 1] = linked[i] + now[i + 1] * unlinked * scale
        likelihood += math.log(total)

    total = np.float32(0)
    for place in range(given + 1):
        total += reached[written, place] * jumps[middle + given - place]
    likelihood += math.log(total)
    for place in range(given + 1):
        onward[place] = jumps[middle + given - place] / total
        jump_counts[middle + given - place] += reached[written, place] * onward[place]

    for j in range(written - 1, -1, -1):
        now, row = reached[j], table[j]
        unlinked, rest = stay * row[given] * scales[j], np.float32(0)
        for i in range(given):
            landing[i] = row[i] * scales[j] * onward[i + 1]
            row[i] = arrived[j, i] * onward[i + 1]
        for place in range(given + 1):
            onward[place] *= unlinked
            rest += now[place] * onward[place]
            if now[place] > _NEGLIGIBLE:
                weights, counts = jumps[middle - place :], jump_counts[middle - place :]
                mass, total = now[place] * leaving[place], np.float32(0)
                for i in range(given):
                    flow = weights[i] * landing[i]
                    total += flow
                    counts[i] += mass * flow
                onward[place] += total * leaving[place]
        row[given] = rest
    return likelihood
