"""The best distinct translations in a lattice, by detours through recombined hypotheses (Koehn 2004; Eppstein 1998)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int32, Int64

from seqlens.phrases.kernels import inner, kernel, mix
from seqlens.phrases.search.features import AFTER, BEFORE, DISTORTION, LANGUAGE
from seqlens.phrases.search.heap import Heap, drop_top, push
from seqlens.phrases.search.options import Options
from seqlens.phrases.search.stacks import Lattice, orientation

_PATHS_FOR_EACH = 50  # most paths only cut the same words into other phrases
_DETOURS_AT_MOST = 2_000_000


class Paths(NamedTuple):
    """Room for listing paths. Each is its parent with one more detour, nearer the start than the parent's own."""

    parents: Int32[np.ndarray, " path"]
    detours: Int32[np.ndarray, " path"]  # the rival that is taken in place of its winner
    queue: Heap
    steps: Int32[np.ndarray, "2 word+1"]
    signatures: Int64[np.ndarray, " nbest"]

    @staticmethod
    def of(words: int, nbest: int) -> "Paths":
        size = min(_PATHS_FOR_EACH * nbest * (words + 1), _DETOURS_AT_MOST)
        steps, signatures = np.empty((2, words + 1), np.int32), np.empty(nbest, np.int64)
        return Paths(np.empty(size, np.int32), np.empty(size, np.int32), Heap.of(size), steps, signatures)


@kernel
def list_best(
    options: Options,
    lattice: Lattice,
    best: int,
    words: int,
    paths: Paths,
    chosen: Int32[np.ndarray, "nbest word"],
    features: Float64[np.ndarray, "nbest weight"],
    scores: Float64[np.ndarray, " nbest"],
) -> int:
    """Write each translation's options, in the order of the output, with its features and score. Returns how many."""
    hypotheses, queue = lattice.hypotheses, paths.queue
    paths.parents[0], paths.detours[0] = -1, best
    waiting, count, found = push(queue, 0, hypotheses[best]["score"], 0), 1, 0
    for _ in range(_PATHS_FOR_EACH * len(scores)):
        if not waiting or found == len(scores):
            break
        score, path, waiting = queue.priorities[0], queue.items[0], drop_top(queue, waiting)
        steps = paths.steps[0, : _follow(lattice, best, path, paths)]
        signature = _signature(options, lattice, steps)
        if signature not in paths.signatures[:found]:
            _describe(options, lattice, words, steps, chosen[found], features[found])
            paths.signatures[found], scores[found], found = signature, score, found + 1
        # Next come the following rival at the same place, and the first rival at each earlier one.
        index, parent = paths.detours[path], paths.parents[path]
        while index > 0 and count < len(paths.parents):
            rival = hypotheses[index]["rival"]
            if rival >= 0:
                paths.parents[count], paths.detours[count] = parent, rival
                waiting = push(queue, waiting, score + hypotheses[rival]["score"] - hypotheses[index]["score"], count)
                count += 1
            index, parent = hypotheses[index]["previous"], path
    return found


@inner
def _follow(lattice: Lattice, best: int, path: int, paths: Paths) -> int:
    """Put the path's hypotheses in `paths.steps[0]`, the last one first, and return how many it has."""
    steps, detours, left = paths.steps[0], paths.steps[1], 0
    while path >= 0:
        detours[left], left, path = paths.detours[path], left + 1, paths.parents[path]
    index, count = best, 0
    while index > 0:
        if left and lattice.hypotheses[detours[left - 1]]["winner"] == index:
            index, left = detours[left - 1], left - 1
        steps[count], count, index = index, count + 1, lattice.hypotheses[index]["previous"]
    return count


@inner
def _signature(options: Options, lattice: Lattice, steps: Int32[np.ndarray, " step"]) -> int:
    signature = 1
    for index in steps:
        option = lattice.hypotheses[index]["option"]
        for token in range(options.token_starts[option + 1] - 1, options.token_starts[option] - 1, -1):
            signature = mix(signature, options.tokens[token, 0])
    return signature


@inner
def _describe(
    options: Options,
    lattice: Lattice,
    words: int,
    steps: Int32[np.ndarray, " step"],
    chosen: Int32[np.ndarray, " word"],
    features: Float64[np.ndarray, " weight"],
) -> None:
    features[:], chosen[:] = 0, -1
    last = lattice.hypotheses[0]
    for position in range(len(steps)):
        index = steps[len(steps) - 1 - position]
        new = lattice.hypotheses[index]
        option = chosen[position] = new["option"]
        for feature in range(DISTORTION):
            features[feature] += options.features[option, feature]
        for model in range(lattice.log_probs.shape[1]):
            features[LANGUAGE + model] += lattice.log_probs[index, model]
        kind = orientation(last["start"], last["end"], new["start"], new["end"])
        features[DISTORTION] += abs(new["start"] - last["end"])
        features[BEFORE + kind] += options.orientations[option, kind]
        if position:
            features[AFTER + kind] += options.orientations[last["option"], 3 + kind]
        last = new
    if len(steps):
        kind = orientation(last["start"], last["end"], words, words + 1)
        features[AFTER + kind] += options.orientations[last["option"], 3 + kind]
