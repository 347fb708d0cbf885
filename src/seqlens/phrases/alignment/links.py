"""From the two directions' posteriors to one set of links."""

from typing import get_args

import numpy as np
from jaxtyping import Float32, UInt8

from seqlens.core.links import Links
from seqlens.phrases.alignment.em import Parameters, Room, Stage, find_posteriors
from seqlens.phrases.alignment.grid import Grid
from seqlens.phrases.kernels import in_threads, inner, kernel
from seqlens.phrases.sentences import starts_of
from seqlens.phrases.symmetrization import Symmetrization

_METHODS = get_args(Symmetrization)
_POSTERIOR, _INTERSECTION, _GROWN, _UNION, _ONLY_FORWARD, _ONLY_REVERSE = range(len(_METHODS))
FORWARD, REVERSE, CHOSEN = 1, 2, 4  # the marks that a cell may have
_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


def choose_links(grid: Grid, parameters: Parameters, stage: Stage, method: Symmetrization, threshold: float) -> Links:
    marks = np.zeros(len(grid.cells), np.uint8)

    def mark(batch: tuple[int, int]) -> None:
        taken = np.zeros((2, grid.longest), np.uint8)
        _mark(grid, *batch, parameters, stage, Room.of(grid), _METHODS.index(method), threshold, marks, taken)

    in_threads(mark, grid.batches())
    cells = np.flatnonzero(marks >= CHOSEN)
    counts = np.diff(np.searchsorted(cells, grid.starts))
    source, target = np.divmod(cells - np.repeat(grid.starts[:-1], counts), np.repeat(grid.target.lengths, counts))
    return Links(source.astype(np.int32), target.astype(np.int32), starts_of(counts))


@kernel
def _mark(
    grid: Grid,
    first: int,
    last: int,
    parameters: Parameters,
    stage: Stage,
    room: Room,
    method: int,
    threshold: float,
    all_marks: UInt8[np.ndarray, " cell"],
    taken: UInt8[np.ndarray, "2 longest"],
) -> None:
    forward, backward = room.tables[0], room.tables[1]
    for sentence in range(first, last):
        rows, columns = find_posteriors(grid, sentence, parameters, stage, room)
        marks = all_marks[grid.starts[sentence] :]
        for j in range(columns):
            best = _likeliest(forward[j], rows)
            if best < rows:
                marks[best * columns + j] |= FORWARD
        for i in range(rows):
            best = _likeliest(backward[i], columns)
            if best < columns:
                marks[i * columns + best] |= REVERSE
        for i in range(rows):
            for j in range(columns):
                mark = marks[i * columns + j]
                if method == _POSTERIOR:
                    chosen = forward[j, i] + backward[i, j] > 2 * threshold
                elif method == _UNION:
                    chosen = mark != 0
                elif method in (_ONLY_FORWARD, _ONLY_REVERSE):
                    chosen = mark & (FORWARD if method == _ONLY_FORWARD else REVERSE) != 0
                else:
                    chosen = mark == FORWARD | REVERSE
                marks[i * columns + j] |= CHOSEN * chosen
        if method == _GROWN:
            grow_diag_final_and(marks, rows, columns, taken)


@inner
def _likeliest(row: Float32[np.ndarray, " longest+1"], given: int) -> int:
    best = given
    for i in range(given):
        if row[i] > row[best]:
            best = i
    return best


@inner
def grow_diag_final_and(
    marks: UInt8[np.ndarray, " cell"], rows: int, columns: int, taken: UInt8[np.ndarray, "2 longest"]
) -> None:
    """Add to the chosen links from those of either direction (Koehn et al. 2005).

    First come neighbours of chosen links that have a word without a link, then any whose two words have none.
    """
    taken[:] = 0
    for cell in range(rows * columns):
        if marks[cell] & CHOSEN:
            taken[0, cell // columns] = taken[1, cell % columns] = 1
    growing = True
    while growing:
        growing = False
        for cell in range(rows * columns):
            if not marks[cell] & CHOSEN:
                continue
            for down, right in _NEIGHBOURS:
                i, j = cell // columns + down, cell % columns + right
                inside = 0 <= i < rows and 0 <= j < columns
                if inside and marks[i * columns + j] and not (taken[0, i] and taken[1, j]):
                    marks[i * columns + j] |= CHOSEN
                    taken[0, i] = taken[1, j] = 1
                    growing = True
    for direction in (FORWARD, REVERSE):
        for cell in range(rows * columns):
            if marks[cell] & direction and not (taken[0, cell // columns] or taken[1, cell % columns]):
                marks[cell] |= CHOSEN
                taken[0, cell // columns] = taken[1, cell % columns] = 1
