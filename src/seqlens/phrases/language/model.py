"""A back-off n-gram model, and the automaton that scores words with it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32, Int64, Shaped

from seqlens.phrases.kernels import inner, kernel, mix
from seqlens.phrases.sentences import pair_keys, starts_of

UNKNOWN, START, END = range(3)
# What stands for them in a vocabulary. No token can be spelled so, since none holds both a space and a letter.
RESERVED = (" <unk>", " <s>", " </s>")

_SLOT = np.dtype([("key", np.int64), ("log_prob", np.float32), ("state", np.int32)])
_STATE = np.dtype([("backoff", np.float32), ("shorter", np.int32)])


class LanguageModel(NamedTuple):
    """N-gram 0 is the empty one, and the shorter come first. Logarithms are natural."""

    context: Int32[np.ndarray, " ngram"]  # the n-gram without its last word
    word: Int32[np.ndarray, " ngram"]
    log_prob: Float32[np.ndarray, " ngram"]
    backoff: Float32[np.ndarray, " ngram"]
    sizes: Int64[np.ndarray, " order"]  # how many n-grams there are of each length, from 1


class Automaton(NamedTuple):
    """Several models in one hash table. A state is the longest end of the text so far that can still matter."""

    slots: Shaped[np.ndarray, " slot"]
    states: Shaped[np.ndarray, " state"]
    empty: Int32[np.ndarray, " model"]  # each model's state without any context
    start: Int32[np.ndarray, " model"]  # and at the start of a sentence

    @staticmethod
    def of(models: Sequence[LanguageModel]) -> "Automaton":
        offsets = starts_of(np.array([len(model.word) for model in models]))
        slots, states = np.zeros(1 << int(1.7 * offsets[-1]).bit_length(), _SLOT), np.zeros(offsets[-1], _STATE)
        slots["key"] = -1
        automaton = Automaton(slots, states, offsets[:-1].astype(np.int32), np.zeros(len(models), np.int32))
        for index, (model, empty) in enumerate(zip(models, automaton.empty, strict=True)):
            matters = model.backoff != 0
            matters[model.context] = True
            states["backoff"][empty : empty + len(matters)] = model.backoff
            _insert(automaton, empty, pair_keys(model.context + empty, model.word), model.log_prob, matters)
            automaton.start[index] = advance(automaton, empty, START)[1]
        return automaton


@kernel
def advance(automaton: Automaton, state: int, word: int) -> tuple[float, int]:
    """log p(word | state) and the next state. A word that the model lacks is read as the unknown word."""
    log_prob, context = 0.0, state
    while True:
        slot = automaton.slots[_find(automaton.slots, np.int64(context) << 32 | word)]
        if slot["key"] >= 0:
            return log_prob + slot["log_prob"], slot["state"]
        log_prob += automaton.states[context]["backoff"]
        context = automaton.states[context]["shorter"]
        if context < 0:
            log_prob, context, word = 0.0, state, UNKNOWN


@inner
def _find(slots: Shaped[np.ndarray, " slot"], key: int | np.int64) -> int:
    """The slot that holds the key, or the free one where it belongs."""
    index = mix(0, key) & len(slots) - 1
    while slots[index]["key"] != key and slots[index]["key"] >= 0:
        index = index + 1 & len(slots) - 1
    return index


@kernel
def _insert(
    automaton: Automaton,
    empty: int,
    keys: Int64[np.ndarray, " ngram"],
    log_probs: Float32[np.ndarray, " ngram"],
    matters: Shaped[np.ndarray, " ngram"],
) -> None:
    slots, states = automaton.slots, automaton.states
    states[empty]["shorter"] = -1
    for ngram in range(1, len(keys)):
        shorter, context = empty, states[keys[ngram] >> 32]["shorter"]
        while context >= 0:
            slot = slots[_find(slots, np.int64(context) << 32 | keys[ngram] & 0xFFFFFFFF)]
            if slot["key"] >= 0:
                shorter = slot["state"]
                break
            context = states[context]["shorter"]
        states[empty + ngram]["shorter"] = shorter
        slot = slots[_find(slots, keys[ngram])]
        slot["key"], slot["log_prob"] = keys[ngram], log_probs[ngram]
        slot["state"] = empty + ngram if matters[ngram] else shorter
