"""The best distinct translations in a lattice, by detours through recombined hypotheses (Koehn 2004; Eppstein 1998).

A path leads from a complete hypothesis back to the empty one. A detour takes an arc, that is a hypothesis that lost in
recombination, in place of its winner.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int32, Int64

from seqlens.phrases.kernels import hash_combine, kernel, kernel_helper
from seqlens.phrases.search.features import (
    DISTORTION,
    LANGUAGE_MODELS,
    NUM_PHRASE_FEATURES,
    ORIENTATION_AFTER,
    ORIENTATION_BEFORE,
)
from seqlens.phrases.search.heap import Heap, drop_top, push
from seqlens.phrases.search.lattice import Lattice
from seqlens.phrases.search.options import TranslationOptions
from seqlens.phrases.search.stacks import orientation_between
from seqlens.phrases.table.extraction import NUM_ORIENTATIONS

_PATHS_PER_TRANSLATION = 50  # most paths only cut the same words into other phrases
_MAX_PATHS = 2_000_000


class Paths(NamedTuple):
    """Scratch space for listing paths. Each path is its parent with one more detour, nearer the start than the rest."""

    parents: Int32[np.ndarray, " path"]  # -1 for a path without a parent
    detours: Int32[np.ndarray, " path"]  # the arc that the path takes in place of that arc's winner
    queue: Heap  # the paths that have not been visited, by score
    current_hypotheses: Int32[np.ndarray, " word+1"]  # those on the path being visited, the last one first
    current_detours: Int32[np.ndarray, " word+1"]  # all the detours of that path, the one nearest the start first
    output_hashes: Int64[np.ndarray, " nbest"]  # of the translations found so far

    @staticmethod
    def allocate(num_words: int, nbest: int) -> "Paths":
        capacity = min(_PATHS_PER_TRANSLATION * nbest * (num_words + 1), _MAX_PATHS)
        return Paths(
            parents=np.empty(capacity, np.int32),
            detours=np.empty(capacity, np.int32),
            queue=Heap.allocate(capacity),
            current_hypotheses=np.empty(num_words + 1, np.int32),
            current_detours=np.empty(num_words + 1, np.int32),
            output_hashes=np.empty(nbest, np.int64),
        )


@kernel
def extract_nbest(
    options: TranslationOptions,
    lattice: Lattice,
    best: int,
    num_words: int,
    paths: Paths,
    derivations: Int32[np.ndarray, "nbest word"],
    features: Float64[np.ndarray, "nbest weight"],
    scores: Float64[np.ndarray, " nbest"],
) -> int:
    """Write the best translations with distinct words, best first, and return how many were found.

    Args:
        options: The translation options that were searched.
        lattice: The lattice that `stack_search` filled.
        best: The best complete hypothesis.
        num_words: The length of the source.
        paths: Scratch space.
        derivations: Receives the options of each translation, in the order of the output and padded with -1.
        features: Receives the features of each translation.
        scores: Receives the score of each translation.
    """
    hypotheses = lattice.hypotheses
    queue = paths.queue
    nbest = len(scores)
    paths.parents[0] = -1
    paths.detours[0] = best
    num_paths = 1
    num_queued = push(queue, 0, hypotheses[best]["score"], 0)
    num_found = 0
    for _ in range(_PATHS_PER_TRANSLATION * nbest):
        if num_queued == 0 or num_found == nbest:
            break
        score = queue.priorities[0]
        path = queue.items[0]
        num_queued = drop_top(queue, num_queued)

        path_length = _follow_path(lattice, best, path, paths)
        on_path = paths.current_hypotheses[:path_length]
        output_hash = _output_hash(options, lattice, on_path)
        if output_hash not in paths.output_hashes[:num_found]:
            _write_derivation(options, lattice, num_words, on_path, derivations[num_found], features[num_found])
            paths.output_hashes[num_found] = output_hash
            scores[num_found] = score
            num_found += 1

        # Queue the path's successors: the next arc in place of its own detour, and the first arc at each earlier step.
        index = paths.detours[path]
        parent = paths.parents[path]
        while index > 0 and num_paths < len(paths.parents):
            arc = hypotheses[index]["next_arc"]
            if arc >= 0:
                paths.parents[num_paths] = parent
                paths.detours[num_paths] = arc
                new_score = score + hypotheses[arc]["score"] - hypotheses[index]["score"]
                num_queued = push(queue, num_queued, new_score, num_paths)
                num_paths += 1
            index = hypotheses[index]["previous"]
            parent = path
    return num_found


@kernel_helper
def _follow_path(lattice: Lattice, best: int, path: int, paths: Paths) -> int:
    """Put a path's hypotheses in `paths.current_hypotheses`, the last one first, and return how many it has."""
    detours = paths.current_detours
    detours_left = 0
    while path >= 0:
        detours[detours_left] = paths.detours[path]
        detours_left += 1
        path = paths.parents[path]

    index = best
    length = 0
    while index > 0:
        if detours_left and lattice.hypotheses[detours[detours_left - 1]]["winner"] == index:
            detours_left -= 1
            index = detours[detours_left]
        paths.current_hypotheses[length] = index
        length += 1
        index = lattice.hypotheses[index]["previous"]
    return length


@kernel_helper
def _output_hash(options: TranslationOptions, lattice: Lattice, on_path: Int32[np.ndarray, " phrase"]) -> int:
    """Hash the words of a path's output, from the last to the first. How they are cut into phrases plays no part."""
    output_hash = 1
    for index in on_path:
        option = lattice.hypotheses[index]["option"]
        first_token = options.token_starts[option]
        last_token = options.token_starts[option + 1] - 1
        for token in range(last_token, first_token - 1, -1):
            output_hash = hash_combine(output_hash, options.tokens[token, 0])
    return output_hash


@kernel_helper
def _write_derivation(
    options: TranslationOptions,
    lattice: Lattice,
    num_words: int,
    on_path: Int32[np.ndarray, " phrase"],
    derivation: Int32[np.ndarray, " word"],
    features: Float64[np.ndarray, " weight"],
) -> None:
    """Write a path's options and sum its features. `on_path` has its hypotheses, the last one first."""
    derivation[:] = -1
    features[:] = 0
    previous = lattice.hypotheses[0]
    for position in range(len(on_path)):
        index = on_path[len(on_path) - 1 - position]
        hypothesis = lattice.hypotheses[index]
        option = hypothesis["option"]
        derivation[position] = option
        for feature in range(NUM_PHRASE_FEATURES):
            features[feature] += options.features[option, feature]
        for model in range(lattice.lm_log_probs.shape[1]):
            features[LANGUAGE_MODELS + model] += lattice.lm_log_probs[index, model]

        features[DISTORTION] += abs(hypothesis["start"] - previous["end"])
        orientation = orientation_between(previous["start"], previous["end"], hypothesis["start"], hypothesis["end"])
        features[ORIENTATION_BEFORE + orientation] += options.orientations[option, orientation]
        if position > 0:
            log_prob_after = options.orientations[previous["option"], NUM_ORIENTATIONS + orientation]
            features[ORIENTATION_AFTER + orientation] += log_prob_after
        previous = hypothesis

    # The last phrase has an orientation to the end of the sentence.
    if len(on_path):
        orientation = orientation_between(previous["start"], previous["end"], num_words, num_words + 1)
        log_prob_after = options.orientations[previous["option"], NUM_ORIENTATIONS + orientation]
        features[ORIENTATION_AFTER + orientation] += log_prob_after
