"""Stack decoding (Koehn 2004): stack n holds the best partial translations of n source words.

A stack is filled best first from a queue, so that most extensions are never scored (Huang and Chiang 2007).
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Float64, Int32, Int64, Shaped

from seqlens.phrases.kernels import inner, kernel, mix
from seqlens.phrases.language.model import END, Automaton, advance
from seqlens.phrases.search.features import AFTER, BEFORE, DISTORTION, LANGUAGE
from seqlens.phrases.search.future import Future, cover, estimate_future, future_score
from seqlens.phrases.search.heap import Heap, drop_top, push, replace_top
from seqlens.phrases.search.options import Options
from seqlens.phrases.table.extraction import DISCONTINUOUS, MONOTONE, SWAP

# A hypothesis adds `option`, over the words from `start` to `end`, to `previous`. Those that nothing later could tell
# apart are recombined: only the `winner` goes on, and `rival` leads from it through the others, from best to worst.
_HYPOTHESIS = np.dtype(
    [("score", np.float64), ("mask", np.int64)]
    + [(name, np.int32) for name in ("gap", "start", "end", "option", "previous", "winner", "rival", "last_rival")]
)
# The options of one span after one hypothesis, of which `option` is the best that has not been tried.
_EXTENSION = np.dtype(
    [("base", np.float64), ("future", np.float64)]
    + [(name, np.int32) for name in ("previous", "option", "start", "end")]
)


class Problem(NamedTuple):
    options: Options
    automaton: Automaton
    weights: Float64[np.ndarray, " weight"]
    distortion: int  # the longest jump, and the furthest that a phrase may end beyond an untranslated word


class Lattice(NamedTuple):
    """Room for the search of one sentence, and then its result. Hypothesis 0 is the empty one."""

    hypotheses: Shaped[np.ndarray, " hypothesis"]
    states: Int32[np.ndarray, "hypothesis model"]
    log_probs: Float32[np.ndarray, "hypothesis model"]  # of the last phrase
    stacks: Int32[np.ndarray, "word+1 beam"]
    sizes: Int64[np.ndarray, " word+1"]
    signatures: Int64[np.ndarray, " beam"]
    extensions: Shaped[np.ndarray, " extension"]
    queue: Heap
    ranking: Heap
    future: Future

    @staticmethod
    def of(problem: Problem, words: int, beam: int, tries: int) -> "Lattice":
        """`tries` extensions are scored for each stack."""
        hypotheses, models = 1 + words * tries, len(problem.automaton.start)
        extensions = beam * problem.options.longest * (problem.distortion + 1)
        return Lattice(
            np.empty(hypotheses, _HYPOTHESIS),
            np.empty((hypotheses, models), np.int32),
            np.empty((hypotheses, models), np.float32),
            np.empty((words + 1, beam), np.int32),
            np.empty(words + 1, np.int64),
            np.empty(beam, np.int64),
            np.empty(extensions, _EXTENSION),
            Heap.of(extensions),
            Heap.of(tries),
            Future(np.empty((words + 1, problem.distortion + 1)), np.empty(words + 1)),
        )


@kernel
def search(problem: Problem, first_token: int, words: int, lattice: Lattice) -> int:
    """Returns the best complete hypothesis. All other complete ones are its rivals."""
    options, queue = problem.options, lattice.queue
    estimate_future(options, first_token, words, lattice.future)
    empty = lattice.hypotheses[0]
    empty["score"] = empty["mask"] = empty["gap"] = empty["start"] = empty["end"] = empty["winner"] = 0
    empty["option"] = empty["previous"] = empty["rival"] = -1
    for model in range(lattice.states.shape[1]):
        lattice.states[0, model] = problem.automaton.start[model]
    lattice.stacks[0, 0], lattice.sizes[0], count = 0, 1, 1
    for covered in range(1, words + 1):
        waiting, scored = _enqueue(problem, first_token, words, covered, lattice), 0
        while waiting and scored < len(lattice.ranking.items):
            extension = lattice.extensions[queue.items[0]]
            score = _extend(problem, words, queue.items[0], count, lattice)
            scored, count = push(lattice.ranking, scored, score + extension["future"], count), count + 1
            extension["option"] = option = extension["option"] + 1
            if option < options.firsts[options.span[option - 1] + 1]:
                replace_top(queue, waiting, extension["base"] + options.estimate[option], queue.items[0])
            else:
                waiting = drop_top(queue, waiting)
        _fill_stack(options, covered, covered == words, scored, lattice)
    return lattice.stacks[words, 0]


@inner
def orientation(last_start: int, last_end: int, start: int, end: int) -> int:
    return MONOTONE if start == last_end else SWAP if end == last_start else DISCONTINUOUS


@inner
def _order_score(problem: Problem, last_option: int, jump: int, kind: int) -> float:
    """All that a move costs, whichever option it arrives at."""
    score = problem.weights[DISTORTION] * abs(jump)
    if last_option >= 0:
        score += problem.weights[AFTER + kind] * problem.options.orientations[last_option, 3 + kind]
    return score


@inner
def _enqueue(problem: Problem, first_token: int, words: int, covered: int, lattice: Lattice) -> int:
    """Queue every span that takes a hypothesis of an earlier stack to `covered` words."""
    options, limit, count = problem.options, problem.distortion, 0
    tied = options.tied[first_token:]
    for length in range(1, min(options.longest, covered) + 1):
        for previous in lattice.stacks[covered - length, : lattice.sizes[covered - length]]:
            last = lattice.hypotheses[previous]
            window = min(limit, options.before_wall[first_token + last["gap"]])
            for start in range(last["gap"], min(last["gap"] + max(window - length, 0), words - length) + 1):
                span, end = (first_token + start) * options.longest + length - 1, start + length
                option, taken = options.firsts[span], last["mask"] >> start - last["gap"] & (1 << length) - 1
                if taken or option == options.firsts[span + 1] or abs(start - last["end"]) > limit:
                    continue
                # Tied words are neither entered nor left by a jump, and none may lie beyond the window.
                if start != last["end"] and (tied[start] or tied[last["end"]]):
                    continue
                if start > last["gap"] and end + tied[end] - last["gap"] > window:
                    continue
                gap, mask = cover(last["gap"], last["mask"], start, end)
                kind = orientation(last["start"], last["end"], start, end)
                future = future_score(lattice.future, gap, mask)
                # A jump ahead must be paid for again on the way back (Moore and Quirk 2007).
                future += problem.weights[DISTORTION] * abs(end - gap) * (gap < words)
                new = lattice.extensions[count]
                new["previous"], new["option"], new["start"], new["end"] = previous, option, start, end
                new["future"] = future
                new["base"] = last["score"] + _order_score(problem, last["option"], start - last["end"], kind) + future
                count = push(lattice.queue, count, new["base"] + options.estimate[option], count)
    return count


@inner
def _extend(problem: Problem, words: int, chosen: int, index: int, lattice: Lattice) -> float:
    """Make hypothesis `index` from the chosen extension's next option, and return its score."""
    options, weights, extension = problem.options, problem.weights, lattice.extensions[chosen]
    previous, option, start, end = extension["previous"], extension["option"], extension["start"], extension["end"]
    last, new = lattice.hypotheses[previous], lattice.hypotheses[index]
    new["previous"], new["option"], new["start"], new["end"], new["rival"] = previous, option, start, end, -1
    new["gap"], new["mask"] = cover(last["gap"], last["mask"], start, end)
    kind = orientation(last["start"], last["end"], start, end)
    score = extension["base"] - extension["future"] + options.score[option]
    score += weights[BEFORE + kind] * options.orientations[option, kind]
    if new["gap"] == words:
        score += _order_score(problem, option, 0, orientation(start, end, words, words + 1))
    for model in range(lattice.states.shape[1]):
        total, state = 0.0, lattice.states[previous, model]
        for token in range(options.token_starts[option], options.token_starts[option + 1]):
            log_prob, state = advance(problem.automaton, state, options.tokens[token, model])
            total += log_prob
        if new["gap"] == words:
            total += advance(problem.automaton, state, END)[0]
        lattice.states[index, model], lattice.log_probs[index, model] = state, total
        score += weights[LANGUAGE + model] * total
    new["score"] = score
    return score


@inner
def _fill_stack(options: Options, covered: int, complete: bool, scored: int, lattice: Lattice) -> None:
    """Take the scored hypotheses from best to worst, and recombine them, until the stack is full."""
    size = 0
    while scored and (complete or size < lattice.stacks.shape[1]):
        index, scored = lattice.ranking.items[0], drop_top(lattice.ranking, scored)
        signature, place = 0 if complete else _signature(options, index, lattice), 0
        while place < size and lattice.signatures[place] != signature:
            place += 1
        if place == size:
            lattice.stacks[covered, size], lattice.signatures[size], size = index, signature, size + 1
        else:
            lattice.hypotheses[lattice.hypotheses[lattice.stacks[covered, place]]["last_rival"]]["rival"] = index
        winner = lattice.hypotheses[index]["winner"] = lattice.stacks[covered, place]
        lattice.hypotheses[winner]["last_rival"] = index
    lattice.sizes[covered] = size


@inner
def _signature(options: Options, index: int, lattice: Lattice) -> int:
    """A 64-bit hash of all that later scores depend on."""
    hypothesis = lattice.hypotheses[index]
    swappable_start = hypothesis["start"] * (hypothesis["start"] > hypothesis["gap"])
    signature = mix(mix(mix(mix(1, hypothesis["mask"]), hypothesis["gap"]), hypothesis["end"]), swappable_start)
    for kind in range(3):
        signature = mix(signature, int(options.orientations[hypothesis["option"], 3 + kind] * 2**24))
    for state in lattice.states[index]:
        signature = mix(signature, state)
    return signature
