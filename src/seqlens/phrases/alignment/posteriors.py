"""The posterior probability of each link, for one sentence pair in one direction.

One side is given and the other is generated. Each generated word j is linked to one given word i, or to NULL, the empty
word. The functions here work in place: `table[j, i]` arrives as t(generated word j | given word i), with NULL in column
`num_given`, and leaves as the posterior of that link. They return the log-likelihood of the generated words.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from seqlens.phrases.kernels import kernel_helper

LinkTable = Float32[np.ndarray, "length length+1"]
# The HMM skips states with less than this of a total of one. No jump is so much likelier than another that they could
# recover.
_NEGLIGIBLE = np.float32(1e-8)


@kernel_helper
def ibm_posteriors(table: LinkTable, num_generated: int, num_given: int, tension: float, null_prob: float) -> float:
    """Compute the posteriors of Model 2, with p(i | j) ∝ exp(-tension |i/I - j/J|) (Dyer, Chahuneau and Smith 2013).

    Without tension this is Model 1 (Brown et al. 1993). A link to NULL has the prior `null_prob`.
    """
    log_likelihood = 0.0
    decay = math.exp(-tension / num_given)
    for j in range(num_generated):
        row = table[j]
        diagonal = (j + 0.5) / num_generated * num_given - 0.5
        below = math.floor(diagonal)

        # The prior falls geometrically on each side of the diagonal.
        prior_total = 0.0
        prior = math.exp(-tension * (diagonal - below) / num_given)
        for i in range(below, -1, -1):
            row[i] *= prior
            prior_total += prior
            prior *= decay
        prior = math.exp(-tension * (below + 1 - diagonal) / num_given)
        for i in range(below + 1, num_given):
            row[i] *= prior
            prior_total += prior
            prior *= decay
        row[num_given] *= prior_total * null_prob / (1 - null_prob)

        total = 0.0
        for i in range(num_given + 1):
            total += row[i]
        scale = np.float32(1 / total)
        for i in range(num_given + 1):
            row[i] *= scale
        log_likelihood += math.log(total * (1 - null_prob) / prior_total)
    return log_likelihood


class Trellis(NamedTuple):
    """The scratch arrays of the forward-backward algorithm.

    The HMM is in state s when the last word that was linked to is given word s - 1, so state 0 is the start.
    """

    alpha: Float32[np.ndarray, "length+1 length+1"]  # [j, s]: the forward probability of state s before word j
    link_alpha: Float32[np.ndarray, "length length"]  # [j, i]: the forward probability that word j is linked to i
    scales: Float32[np.ndarray, " length"]  # [j]: the factor that makes the forward probabilities sum to one
    jump_norms: Float32[np.ndarray, " length+1"]  # [s]: the factor that turns jump weights from s into probabilities
    beta: Float32[np.ndarray, " length+1"]  # [s]: the backward probability of state s, at the current word
    link_beta: Float32[np.ndarray, " length"]  # [i]: that of a link from the current word to i, with its emission

    @staticmethod
    def allocate(max_length: int) -> "Trellis":
        size = max_length + 1
        matrices = np.zeros((2, size, size), np.float32)
        vectors = np.zeros((4, size), np.float32)
        return Trellis(*matrices, *vectors)


@kernel_helper
def hmm_posteriors(
    table: LinkTable,
    num_generated: int,
    num_given: int,
    jumps: Float32[np.ndarray, " jump"],
    null_prob: float,
    trellis: Trellis,
    jump_counts: Float32[np.ndarray, " jump"],
) -> float:
    """Compute the posteriors of the HMM, with p(i | last i) ∝ jumps[i - last i] (Vogel, Ney and Tillmann 1996).

    A link to NULL keeps the state (Och and Ney 2003). After the last word comes a jump to just beyond the end.

    Args:
        table: The translation probabilities, which become the posteriors.
        num_generated: The length of the generated side.
        num_given: The length of the given side.
        jumps: The weight of each jump. The middle entry is for a step of one forward.
        null_prob: The prior probability of a link to NULL.
        trellis: Scratch space.
        jump_counts: The expected count of each jump, which is added to.
    """
    null_prior = np.float32(null_prob)
    log_likelihood = _forward_pass(table, num_generated, num_given, jumps, null_prior, trellis)

    # The jump to the end starts the backward probabilities.
    alpha = trellis.alpha
    beta = trellis.beta
    jump_to_end = len(jumps) // 2 + num_given  # from state 0
    total = np.float32(0)
    for state in range(num_given + 1):
        total += alpha[num_generated, state] * jumps[jump_to_end - state]
    for state in range(num_given + 1):
        beta[state] = jumps[jump_to_end - state] / total
        jump_counts[jump_to_end - state] += alpha[num_generated, state] * beta[state]

    _backward_pass(table, num_generated, num_given, jumps, null_prior, trellis, jump_counts)
    return log_likelihood + math.log(total)


@kernel_helper
def _forward_pass(
    table: LinkTable,
    num_generated: int,
    num_given: int,
    jumps: Float32[np.ndarray, " jump"],
    null_prior: np.float32,
    trellis: Trellis,
) -> float:
    """Fill the trellis' forward probabilities, and return the log-likelihood without the jump to the end."""
    middle = len(jumps) // 2
    jump_norms = trellis.jump_norms
    for state in range(num_given + 1):
        jump_to = jumps[middle - state :]  # [i]: the weight of a jump from this state to given word i
        total = np.float32(0)
        for i in range(num_given):
            total += jump_to[i]
        jump_norms[state] = (1 - null_prior) / total
        trellis.alpha[0, state] = 0
    trellis.alpha[0, 0] = 1

    log_likelihood = 0.0
    for j in range(num_generated):
        alpha = trellis.alpha[j]
        next_alpha = trellis.alpha[j + 1]
        link_alpha = trellis.link_alpha[j]
        emissions = table[j]

        for i in range(num_given):
            link_alpha[i] = 0
        for state in range(num_given + 1):
            if alpha[state] > _NEGLIGIBLE:
                jump_to = jumps[middle - state :]
                mass = alpha[state] * jump_norms[state]
                for i in range(num_given):
                    link_alpha[i] += mass * jump_to[i]

        null_emission = null_prior * emissions[num_given]
        total = null_emission
        for i in range(num_given):
            link_alpha[i] *= emissions[i]
            total += link_alpha[i]

        scale = np.float32(1) / total
        trellis.scales[j] = scale
        next_alpha[0] = alpha[0] * null_emission * scale
        for i in range(num_given):
            link_alpha[i] *= scale
            next_alpha[i + 1] = link_alpha[i] + alpha[i + 1] * null_emission * scale
        log_likelihood += math.log(total)
    return log_likelihood


@kernel_helper
def _backward_pass(
    table: LinkTable,
    num_generated: int,
    num_given: int,
    jumps: Float32[np.ndarray, " jump"],
    null_prior: np.float32,
    trellis: Trellis,
    jump_counts: Float32[np.ndarray, " jump"],
) -> None:
    """Go from the last word to the first, turning each row of `table` into posteriors and counting the jumps."""
    middle = len(jumps) // 2
    alphas, link_alphas, scales, jump_norms, beta, link_beta = trellis
    for j in range(num_generated - 1, -1, -1):
        alpha = alphas[j]
        row = table[j]
        null_emission = null_prior * row[num_given] * scales[j]
        for i in range(num_given):
            link_beta[i] = row[i] * scales[j] * beta[i + 1]
            row[i] = link_alphas[j, i] * beta[i + 1]

        null_posterior = np.float32(0)
        for state in range(num_given + 1):
            beta[state] *= null_emission
            null_posterior += alpha[state] * beta[state]
            if alpha[state] > _NEGLIGIBLE:
                jump_to = jumps[middle - state :]
                count_of_jump_to = jump_counts[middle - state :]
                mass = alpha[state] * jump_norms[state]
                total = np.float32(0)
                for i in range(num_given):
                    jump_beta = jump_to[i] * link_beta[i]
                    total += jump_beta
                    count_of_jump_to[i] += mass * jump_beta
                beta[state] += total * jump_norms[state]
        row[num_given] = null_posterior
