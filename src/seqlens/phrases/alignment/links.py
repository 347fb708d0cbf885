"""Symmetrisation: from the posteriors of the two directions to one set of links."""

from typing import get_args

import numpy as np
from jaxtyping import Float32, UInt8

from seqlens.core.links import Links
from seqlens.phrases.alignment.em import Parameters, Stage, Workspace, compute_posteriors
from seqlens.phrases.alignment.grid import Grid
from seqlens.phrases.arrays import starts_from_lengths
from seqlens.phrases.kernels import kernel, kernel_helper, thread_map
from seqlens.phrases.symmetrization import Symmetrization

# A kernel is told the method by its index.
_METHODS = get_args(Symmetrization)
_POSTERIOR = _METHODS.index("posterior")
_GROW_DIAG_FINAL_AND = _METHODS.index("grow-diag-final-and")
_UNION = _METHODS.index("union")
_FORWARD_ONLY = _METHODS.index("forward")
_REVERSE_ONLY = _METHODS.index("reverse")

# The bit flags of a cell in an alignment matrix.
FORWARD = 1  # it is its target word's likeliest link in the forward direction
REVERSE = 2  # it is its source word's likeliest link in the reverse direction
CHOSEN = 4  # it is in the symmetrised alignment

_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


def symmetrized_links(
    grid: Grid, parameters: Parameters, stage: Stage, method: Symmetrization, threshold: float
) -> Links:
    """Align every pair of the grid in both directions, and combine the two alignments.

    Args:
        grid: The sentence pairs.
        parameters: The trained parameters, with a row of the t-table for each word pair of the grid.
        stage: The model to compute the posteriors with.
        method: How to combine the two directions.
        threshold: For the method `posterior`, the mean posterior that a link must exceed.
    """
    flags = np.zeros(len(grid.cells), np.uint8)
    method_index = _METHODS.index(method)

    def run_batch(batch: tuple[int, int]) -> None:
        workspace = Workspace.allocate(grid)
        is_aligned = np.zeros((2, grid.max_length), np.uint8)
        _flag_links(grid, *batch, parameters, stage, workspace, method_index, threshold, flags, is_aligned)

    thread_map(run_batch, grid.batches())

    cells = np.flatnonzero(flags >= CHOSEN)
    links_per_pair = np.diff(np.searchsorted(cells, grid.starts))
    cells_in_pair = cells - np.repeat(grid.starts[:-1], links_per_pair)
    source, target = np.divmod(cells_in_pair, np.repeat(grid.target.lengths, links_per_pair))
    return Links(source.astype(np.int32), target.astype(np.int32), starts_from_lengths(links_per_pair))


@kernel
def _flag_links(
    grid: Grid,
    first_sentence: int,
    end_sentence: int,
    parameters: Parameters,
    stage: Stage,
    workspace: Workspace,
    method: int,
    threshold: float,
    all_flags: UInt8[np.ndarray, " cell"],
    is_aligned: UInt8[np.ndarray, "2 length"],
) -> None:
    """Set the flags of the cells of a range of pairs. `is_aligned` is scratch space for `grow_diag_final_and`."""
    forward = workspace.posteriors[0]
    reverse = workspace.posteriors[1]
    for sentence in range(first_sentence, end_sentence):
        rows, columns = compute_posteriors(grid, sentence, parameters, stage, workspace)
        flags = all_flags[grid.starts[sentence] :]
        for j in range(columns):
            best = _likeliest_link(forward[j], rows)
            if best < rows:
                flags[best * columns + j] |= FORWARD
        for i in range(rows):
            best = _likeliest_link(reverse[i], columns)
            if best < columns:
                flags[i * columns + best] |= REVERSE

        for i in range(rows):
            for j in range(columns):
                cell = i * columns + j
                if method == _POSTERIOR:
                    chosen = forward[j, i] + reverse[i, j] > 2 * threshold
                elif method == _UNION:
                    chosen = flags[cell] != 0
                elif method == _FORWARD_ONLY:
                    chosen = (flags[cell] & FORWARD) != 0
                elif method == _REVERSE_ONLY:
                    chosen = (flags[cell] & REVERSE) != 0
                else:  # the intersection, which grow-diag-final-and starts from too
                    chosen = flags[cell] == (FORWARD | REVERSE)
                if chosen:
                    flags[cell] |= CHOSEN
        if method == _GROW_DIAG_FINAL_AND:
            grow_diag_final_and(flags, rows, columns, is_aligned)


@kernel_helper
def _likeliest_link(posteriors: Float32[np.ndarray, " length+1"], num_given: int) -> int:
    """Return the given word with the highest posterior, or `num_given` if none is likelier than NULL."""
    best = num_given
    for i in range(num_given):
        if posteriors[i] > posteriors[best]:
            best = i
    return best


@kernel_helper
def grow_diag_final_and(
    flags: UInt8[np.ndarray, " cell"], rows: int, columns: int, is_aligned: UInt8[np.ndarray, "2 length"]
) -> None:
    """Add links of either direction to the chosen links of one pair (Koehn et al. 2005).

    Args:
        flags: The pair's alignment matrix, row by row. The links that are added get the flag `CHOSEN`.
        rows: The length of the source.
        columns: The length of the target.
        is_aligned: Scratch space for whether each source word and each target word has a chosen link.
    """
    is_aligned[:] = 0
    source_aligned = is_aligned[0]
    target_aligned = is_aligned[1]
    for cell in range(rows * columns):
        if flags[cell] & CHOSEN:
            source_aligned[cell // columns] = 1
            target_aligned[cell % columns] = 1

    # Grow-diag: add a neighbour of a chosen link if at least one of its words is unaligned.
    growing = True
    while growing:
        growing = False
        for cell in range(rows * columns):
            if not flags[cell] & CHOSEN:
                continue
            for down, right in _NEIGHBOURS:
                i = cell // columns + down
                j = cell % columns + right
                inside = 0 <= i < rows and 0 <= j < columns
                if inside and flags[i * columns + j] and not (source_aligned[i] and target_aligned[j]):
                    flags[i * columns + j] |= CHOSEN
                    source_aligned[i] = 1
                    target_aligned[j] = 1
                    growing = True

    # Final-and: add any link whose words are both unaligned.
    for direction in (FORWARD, REVERSE):
        for cell in range(rows * columns):
            if not flags[cell] & direction:
                continue
            i = cell // columns
            j = cell % columns
            if not source_aligned[i] and not target_aligned[j]:
                flags[cell] |= CHOSEN
                source_aligned[i] = 1
                target_aligned[j] = 1
