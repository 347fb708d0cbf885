"""Expectation maximisation (EM) of the alignment models, in both directions at once.

On an axis of size 2, index 0 is the forward direction, which generates the target, and index 1 is the reverse.
"""

import threading
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Float64, Int64

from seqlens.phrases.alignment.grid import Grid
from seqlens.phrases.alignment.posteriors import Trellis, hmm_posteriors, ibm_posteriors
from seqlens.phrases.kernels import kernel, kernel_helper, thread_map

MAX_LENGTH = 256  # words on each side of a pair
MIN_PROB = 1e-9  # the floor of a translation probability, so that no sentence is impossible
_COUNT_SCALE = 2.0**32  # expected counts are in fixed point, so that their sum is the same for any number of threads
_NUM_JUMPS = 2 * MAX_LENGTH + 1
_MIN_JUMP_WEIGHT = 1e-3
_FAR_JUMP = 8  # longer jumps are too rare to be told apart
_INITIAL_JUMP_EXPONENT = -1.5


class Parameters(NamedTuple):
    """What EM learns. The fields are stored in the model's folder under these names."""

    translation: Float32[np.ndarray, "word_pair 2"]  # the t-table: t(target | source) and t(source | target)
    unlinked: Float32[np.ndarray, "2 word"]  # t(word | NULL)
    jumps: Float32[np.ndarray, "2 jump"]  # the HMM's weight of each jump; the middle one is a step of one forward

    @staticmethod
    def uniform(grid: Grid) -> "Parameters":
        """Return the parameters that EM starts from: a uniform t-table, and jump weights that fall with distance."""
        vocab_size = int(max(grid.source.words.max(initial=0), grid.target.words.max(initial=0))) + 1
        distances = np.abs(np.arange(-MAX_LENGTH, MAX_LENGTH + 1))
        jumps = (1.0 + distances) ** _INITIAL_JUMP_EXPONENT
        return Parameters(
            translation=np.full((len(grid.pair_source), 2), 1 / vocab_size, np.float32),
            unlinked=np.full((2, vocab_size), 1 / vocab_size, np.float32),
            jumps=np.array([jumps, jumps], np.float32),
        )


class Stage(NamedTuple):
    """The model that one EM iteration trains: the HMM, or else Model 2, which without tension is Model 1."""

    hmm: bool
    tension: float  # how strongly Model 2 prefers the diagonal
    null_prob: float  # the prior probability of a link to NULL, the empty word
    agreement: bool  # whether the two directions are trained to agree


class Workspace(NamedTuple):
    """The scratch arrays for one batch of pairs, and the sums over that batch."""

    posteriors: Float32[np.ndarray, "2 length length+1"]  # of the current pair: [direction, generated word, given word]
    trellis: Trellis
    jump_counts: Float32[np.ndarray, "2 jump"]  # the expected count of each of the HMM's jumps
    log_likelihood: Float64[np.ndarray, " 2"]

    @staticmethod
    def allocate(grid: Grid) -> "Workspace":
        length = grid.max_length
        return Workspace(
            posteriors=np.zeros((2, length, length + 1), np.float32),
            trellis=Trellis.allocate(length),
            jump_counts=np.zeros((2, _NUM_JUMPS), np.float32),
            log_likelihood=np.zeros(2),
        )


class _ExpectedCounts(NamedTuple):
    """The expected counts of links, in units of 1 / `_COUNT_SCALE`."""

    links: Int64[np.ndarray, "word_pair 2"]  # between the two words of each word pair
    null_links: Int64[np.ndarray, "2 word"]  # between each word and NULL

    @staticmethod
    def zeros(parameters: Parameters) -> "_ExpectedCounts":
        links = np.zeros(parameters.translation.shape, np.int64)
        null_links = np.zeros(parameters.unlinked.shape, np.int64)
        return _ExpectedCounts(links, null_links)


def em_step(grid: Grid, parameters: Parameters, stage: Stage) -> tuple[Parameters, Float64[np.ndarray, " 2"]]:
    """Run one iteration of EM. Return the new parameters, and each direction's log-likelihood under the old ones."""
    counts, jump_counts, log_likelihood = _e_step(grid, parameters, stage)

    translation = np.empty_like(parameters.translation)
    _normalize_link_counts(grid, counts.links, np.ones(counts.null_links.shape), translation)
    null_totals = counts.null_links.sum(axis=1, keepdims=True) + 1
    unlinked = np.maximum(counts.null_links / null_totals, MIN_PROB).astype(np.float32)
    jumps = parameters.jumps
    if stage.hmm:
        jumps = _smoothed_jumps(jump_counts)
    return Parameters(translation, unlinked, jumps), log_likelihood


def _e_step(
    grid: Grid, parameters: Parameters, stage: Stage
) -> tuple[_ExpectedCounts, Float32[np.ndarray, "2 jump"], Float64[np.ndarray, " 2"]]:
    """Return the expected counts of links, the expected counts of jumps, and the log-likelihood of all the pairs."""
    # The counts of links are as large as the t-table, so each thread has one set for all its batches.
    counts_by_thread: dict[int, _ExpectedCounts] = {}

    def run_batch(batch: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        thread = threading.get_ident()
        if thread not in counts_by_thread:
            counts_by_thread[thread] = _ExpectedCounts.zeros(parameters)
        workspace = Workspace.allocate(grid)
        _add_expected_counts(grid, *batch, parameters, stage, workspace, *counts_by_thread[thread])
        return workspace.jump_counts, workspace.log_likelihood

    results = thread_map(run_batch, grid.batches())
    jump_counts, log_likelihoods = zip(*results, strict=True)
    (links, null_links), *other_threads = counts_by_thread.values()
    for counts in other_threads:
        links += counts.links
        null_links += counts.null_links
    return _ExpectedCounts(links, null_links), np.sum(jump_counts, axis=0), np.sum(log_likelihoods, axis=0)


def _smoothed_jumps(counts: Float32[np.ndarray, "2 jump"]) -> Float32[np.ndarray, "2 jump"]:
    """Turn the counts of jumps into weights.

    Far jumps are mostly impossible in short sentences, so their counts say little. Those in each direction share one
    weight.
    """
    weights = counts / counts.sum(axis=1, keepdims=True) + _MIN_JUMP_WEIGHT
    far_back = MAX_LENGTH - _FAR_JUMP
    far_ahead = MAX_LENGTH + _FAR_JUMP
    weights[:, :far_back] = weights[:, [far_back]]
    weights[:, far_ahead:] = weights[:, [far_ahead]]
    return weights.astype(np.float32)


@kernel_helper
def compute_posteriors(
    grid: Grid, sentence: int, parameters: Parameters, stage: Stage, workspace: Workspace
) -> tuple[int, int]:
    """Fill `workspace.posteriors` for one pair in both directions, and add to the workspace's sums.

    Returns:
        The lengths of the source and the target. Both are 0 if either side is empty.
    """
    source = grid.source.words[grid.source.starts[sentence] : grid.source.starts[sentence + 1]]
    target = grid.target.words[grid.target.starts[sentence] : grid.target.starts[sentence + 1]]
    source_length = len(source)
    target_length = len(target)
    if source_length == 0 or target_length == 0:
        return 0, 0

    # Each direction's table starts as the translation probabilities, with those of NULL in its last column.
    forward = workspace.posteriors[0]
    reverse = workspace.posteriors[1]
    cells = grid.cells[grid.starts[sentence] :]
    for i in range(source_length):
        for j in range(target_length):
            word_pair = cells[i * target_length + j]
            forward[j, i] = parameters.translation[word_pair, 0]
            reverse[i, j] = parameters.translation[word_pair, 1]
        reverse[i, target_length] = parameters.unlinked[1, source[i]]
    for j in range(target_length):
        forward[j, source_length] = parameters.unlinked[0, target[j]]

    lengths = (source_length, target_length)
    for direction in range(2):
        table = workspace.posteriors[direction]
        num_given = lengths[direction]
        num_generated = lengths[1 - direction]
        if stage.hmm:
            jumps = parameters.jumps[direction]
            jump_counts = workspace.jump_counts[direction]
            log_likelihood = hmm_posteriors(
                table, num_generated, num_given, jumps, stage.null_prob, workspace.trellis, jump_counts
            )
        else:
            log_likelihood = ibm_posteriors(table, num_generated, num_given, stage.tension, stage.null_prob)
        workspace.log_likelihood[direction] += log_likelihood
    return source_length, target_length


@kernel
def _add_expected_counts(
    grid: Grid,
    first_sentence: int,
    end_sentence: int,
    parameters: Parameters,
    stage: Stage,
    workspace: Workspace,
    link_counts: Int64[np.ndarray, "word_pair 2"],
    null_counts: Int64[np.ndarray, "2 word"],
) -> None:
    """Add the posteriors of a range of pairs to the two arrays of `_ExpectedCounts`.

    With agreement, a link counts as the product of its two posteriors (Liang, Taskar and Klein 2006).
    """
    forward = workspace.posteriors[0]
    reverse = workspace.posteriors[1]
    for sentence in range(first_sentence, end_sentence):
        source_length, target_length = compute_posteriors(grid, sentence, parameters, stage, workspace)
        cells = grid.cells[grid.starts[sentence] :]
        source = grid.source.words[grid.source.starts[sentence] :]
        target = grid.target.words[grid.target.starts[sentence] :]
        for i in range(source_length):
            for j in range(target_length):
                forward_count = np.float64(forward[j, i])
                reverse_count = np.float64(reverse[i, j])
                if stage.agreement:
                    forward_count = reverse_count = forward_count * reverse_count
                    forward[j, i] = reverse[i, j] = forward_count
                # Counts that round to nothing are not worth a trip to the large table.
                if (forward_count + reverse_count) * _COUNT_SCALE >= 1:
                    word_pair = cells[i * target_length + j]
                    link_counts[word_pair, 0] += int(forward_count * _COUNT_SCALE)
                    link_counts[word_pair, 1] += int(reverse_count * _COUNT_SCALE)
        for j in range(target_length):
            null_counts[0, target[j]] += int(_null_mass(forward[j], source_length) * _COUNT_SCALE)
        for i in range(source_length):
            null_counts[1, source[i]] += int(_null_mass(reverse[i], target_length) * _COUNT_SCALE)


@kernel_helper
def _null_mass(posteriors: Float32[np.ndarray, " length+1"], num_given: int) -> float:
    """Return the probability that one word's links to the given words leave over for NULL."""
    mass = 1.0
    for i in range(num_given):
        mass -= posteriors[i]
    return max(mass, 0.0)


@kernel
def _normalize_link_counts(
    grid: Grid,
    link_counts: Int64[np.ndarray, "word_pair 2"],
    totals: Float64[np.ndarray, "2 word"],
    translation: Float32[np.ndarray, "word_pair 2"],
) -> None:
    """Run the M-step of the t-table: t(e | f) = count(f, e) / Σ count(f, ·).

    Args:
        grid: Has the two words of each word pair.
        link_counts: The expected counts of each word pair.
        totals: Scratch space for each given word's total count. It arrives as ones, so that no total is zero.
        translation: Receives the new t-table.
    """
    for pair in range(len(link_counts)):
        totals[0, grid.pair_source[pair]] += link_counts[pair, 0]
        totals[1, grid.pair_target[pair]] += link_counts[pair, 1]
    for pair in range(len(link_counts)):
        translation[pair, 0] = max(link_counts[pair, 0] / totals[0, grid.pair_source[pair]], MIN_PROB)
        translation[pair, 1] = max(link_counts[pair, 1] / totals[1, grid.pair_target[pair]], MIN_PROB)
