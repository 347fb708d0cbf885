"""Expectation maximisation of both directions at once. Direction 0 writes the target and direction 1 the source."""

import threading
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Float64, Int64

from seqlens.phrases.alignment.grid import Grid
from seqlens.phrases.alignment.posteriors import Trellis, hmm_posteriors, ibm_posteriors
from seqlens.phrases.kernels import in_threads, inner, kernel

LONGEST = 256  # words on a side
SMALLEST = 1e-9  # of a translation probability, so that no sentence is impossible
_UNIT = 2.0**32  # counts are whole numbers of 1 / this, so that their sum is the same for any number of threads
_LEAST_JUMP = 1e-3
_FAR = 8  # longer jumps are too rare to be told apart


class Parameters(NamedTuple):
    translation: Float32[np.ndarray, "word_pair 2"]  # t(target | source) and t(source | target)
    unlinked: Float32[np.ndarray, "2 word"]  # t(word | the empty word)
    jumps: Float32[np.ndarray, "2 jump"]

    @staticmethod
    def uniform(grid: Grid) -> "Parameters":
        words = int(max(grid.source.words.max(initial=0), grid.target.words.max(initial=0))) + 1
        jumps = (1.0 + np.abs(np.arange(-LONGEST, LONGEST + 1))) ** -1.5
        return Parameters(
            np.full((len(grid.pair_source), 2), 1 / words, np.float32),
            np.full((2, words), 1 / words, np.float32),
            np.array([jumps, jumps], np.float32),
        )


class Stage(NamedTuple):
    """Which model EM runs: the HMM, or else Model 2, which without tension is Model 1."""

    hmm: bool
    tension: float
    empty: float
    agreement: bool


class Room(NamedTuple):
    """One thread's memory."""

    tables: Float32[np.ndarray, "2 longest longest+1"]
    trellis: Trellis
    jump_counts: Float32[np.ndarray, "2 jump"]
    likelihood: Float64[np.ndarray, " 2"]

    @staticmethod
    def of(grid: Grid) -> "Room":
        tables = np.zeros((2, grid.longest, grid.longest + 1), np.float32)
        return Room(tables, Trellis.of(grid.longest), np.zeros((2, 2 * LONGEST + 1), np.float32), np.zeros(2))


def improve(grid: Grid, parameters: Parameters, stage: Stage) -> tuple[Parameters, Float64[np.ndarray, " 2"]]:
    """One round of EM, and each direction's log-likelihood before it."""
    tallies: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def expect(batch: tuple[int, int]) -> Room:
        if (thread := threading.get_ident()) not in tallies:
            tallies[thread] = (
                np.zeros(parameters.translation.shape, np.int64),
                np.zeros(parameters.unlinked.shape, np.int64),
            )
        room = Room.of(grid)
        _expect(grid, *batch, parameters, stage, room, *tallies[thread])
        return room._replace(tables=room.tables[:0].copy(), trellis=Trellis.of(0))

    rooms = in_threads(expect, grid.batches())
    (links, unlinked), *others = tallies.values()
    for more_links, more_unlinked in others:
        links += more_links
        unlinked += more_unlinked
    translation = np.empty_like(parameters.translation)
    _normalize(grid, links, np.ones(unlinked.shape), translation)
    unlinked = np.maximum(unlinked / (unlinked.sum(axis=1, keepdims=True) + 1), SMALLEST).astype(np.float32)
    jumps = _smoothed(np.sum([room.jump_counts for room in rooms], axis=0)) if stage.hmm else parameters.jumps
    return Parameters(translation, unlinked, jumps), np.sum([room.likelihood for room in rooms], axis=0)


def _smoothed(counts: Float32[np.ndarray, "2 jump"]) -> Float32[np.ndarray, "2 jump"]:
    """Far jumps are mostly impossible in short sentences, so their counts say little. They share a tail."""
    weights = counts / counts.sum(axis=1, keepdims=True) + _LEAST_JUMP
    weights[:, : LONGEST - _FAR] = weights[:, [LONGEST - _FAR]]
    weights[:, LONGEST + _FAR :] = weights[:, [LONGEST + _FAR]]
    return weights.astype(np.float32)


@inner
def find_posteriors(grid: Grid, sentence: int, parameters: Parameters, stage: Stage, room: Room) -> tuple[int, int]:
    """Fill `room.tables` with both directions' posteriors, and return the two lengths."""
    source = grid.source.words[grid.source.starts[sentence] : grid.source.starts[sentence + 1]]
    target = grid.target.words[grid.target.starts[sentence] : grid.target.starts[sentence + 1]]
    rows, columns = len(source), len(target)
    if rows == 0 or columns == 0:
        return 0, 0
    forward, backward, cells = room.tables[0], room.tables[1], grid.cells[grid.starts[sentence] :]
    for i in range(rows):
        for j in range(columns):
            pair = cells[i * columns + j]
            forward[j, i], backward[i, j] = parameters.translation[pair, 0], parameters.translation[pair, 1]
        backward[i, columns] = parameters.unlinked[1, source[i]]
    for j in range(columns):
        forward[j, rows] = parameters.unlinked[0, target[j]]
    for direction in range(2):
        table, (written, given) = room.tables[direction], (rows, columns) if direction else (columns, rows)
        if stage.hmm:
            jumps, counts = parameters.jumps[direction], room.jump_counts[direction]
            likelihood = hmm_posteriors(table, written, given, jumps, stage.empty, room.trellis, counts)
        else:
            likelihood = ibm_posteriors(table, written, given, stage.tension, stage.empty)
        room.likelihood[direction] += likelihood
    return rows, columns


@kernel
def _expect(
    grid: Grid,
    first: int,
    last: int,
    parameters: Parameters,
    stage: Stage,
    room: Room,
    links: Int64[np.ndarray, "word_pair 2"],
    unlinked: Int64[np.ndarray, "2 word"],
) -> None:
    """With agreement, a link counts as the product of its two posteriors (Liang, Taskar and Klein 2006)."""
    forward, backward = room.tables[0], room.tables[1]
    for sentence in range(first, last):
        rows, columns = find_posteriors(grid, sentence, parameters, stage, room)
        cells = grid.cells[grid.starts[sentence] :]
        source, target = (
            grid.source.words[grid.source.starts[sentence] :],
            grid.target.words[grid.target.starts[sentence] :],
        )
        for i in range(rows):
            for j in range(columns):
                one, other = np.float64(forward[j, i]), np.float64(backward[i, j])
                if stage.agreement:
                    one = other = one * other
                    forward[j, i] = backward[i, j] = one
                if (one + other) * _UNIT >= 1:
                    links[cells[i * columns + j], 0] += int(one * _UNIT)
                    links[cells[i * columns + j], 1] += int(other * _UNIT)
        for j in range(columns):
            unlinked[0, target[j]] += int(_left_over(forward[j], rows) * _UNIT)
        for i in range(rows):
            unlinked[1, source[i]] += int(_left_over(backward[i], columns) * _UNIT)


@inner
def _left_over(row: Float32[np.ndarray, " longest+1"], given: int) -> float:
    rest = 1.0
    for i in range(given):
        rest -= row[i]
    return max(rest, 0.0)


@kernel
def _normalize(
    grid: Grid,
    links: Int64[np.ndarray, "word_pair 2"],
    totals: Float64[np.ndarray, "2 word"],
    translation: Float32[np.ndarray, "word_pair 2"],
) -> None:
    for pair in range(len(links)):
        totals[0, grid.pair_source[pair]] += links[pair, 0]
        totals[1, grid.pair_target[pair]] += links[pair, 1]
    for pair in range(len(links)):
        translation[pair, 0] = max(links[pair, 0] / totals[0, grid.pair_source[pair]], SMALLEST)
        translation[pair, 1] = max(links[pair, 1] / totals[1, grid.pair_target[pair]], SMALLEST)
