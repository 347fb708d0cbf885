"""A back-off n-gram language model, and the automaton that the decoder scores words with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Int32, Int64, Shaped

from seqlens.phrases.arrays import pack_pairs, starts_from_lengths
from seqlens.phrases.kernels import hash_combine, kernel, kernel_helper

UNKNOWN = 0
START = 1
END = 2
# The words that have those ids in a vocabulary. No token can be spelled so, since none holds both a space and a letter.
RESERVED = (" <unk>", " <s>", " </s>")

# An n-gram, as a transition of the automaton.
_TRANSITION = np.dtype(
    [
        ("key", np.int64),  # the state of its context and its last word, as from `pack_pairs`; -1 in a free slot
        ("log_prob", np.float32),
        ("next_state", np.int32),
    ]
)
_STATE = np.dtype(
    [
        ("backoff", np.float32),  # the log of the back-off weight
        ("backoff_state", np.int32),  # the state of the next shorter context; -1 for the empty context
    ]
)
_MIN_SLOTS_PER_NGRAM = 1.7


class LanguageModel(NamedTuple):
    """A back-off language model, with a row for each n-gram. Logarithms are natural.

    Row 0 is the empty n-gram, and shorter n-grams come before longer ones. The fields are stored in the model's folder
    under these names.
    """

    context: Int32[np.ndarray, " ngram"]  # the row of the n-gram without its last word
    word: Int32[np.ndarray, " ngram"]  # its last word
    log_prob: Float32[np.ndarray, " ngram"]  # log p(word | context)
    backoff: Float32[np.ndarray, " ngram"]  # the log of its back-off weight, for when it is a context itself
    sizes: Int64[np.ndarray, " order"]  # how many n-grams there are of each length, from 1


class Automaton(NamedTuple):
    """Several language models as one finite-state automaton.

    A state stands for the longest suffix of the text so far that can still affect a score. Keeping it short lets the
    decoder recombine more hypotheses. A state's id is the row of its n-gram, with the models' rows laid end to end.
    """

    transitions: Shaped[np.ndarray, " slot"]  # a hash table of `_TRANSITION`, whose size is a power of two
    states: Shaped[np.ndarray, " state"]  # of `_STATE`
    empty_states: Int32[np.ndarray, " model"]  # each model's state without any context
    start_states: Int32[np.ndarray, " model"]  # each model's state at the start of a sentence

    @staticmethod
    def of(models: Sequence[LanguageModel]) -> "Automaton":
        """Build the automaton of the given models."""
        offsets = starts_from_lengths(np.array([len(model.word) for model in models]))
        num_ngrams = offsets[-1]
        num_slots = 1 << int(_MIN_SLOTS_PER_NGRAM * num_ngrams).bit_length()
        automaton = Automaton(
            transitions=np.zeros(num_slots, _TRANSITION),
            states=np.zeros(num_ngrams, _STATE),
            empty_states=offsets[:-1].astype(np.int32),
            start_states=np.zeros(len(models), np.int32),
        )
        automaton.transitions["key"] = -1

        for index, model in enumerate(models):
            empty_state = automaton.empty_states[index]
            automaton.states["backoff"][empty_state : empty_state + len(model.backoff)] = model.backoff
            # An n-gram affects later scores only if it has a back-off weight or is the context of a longer one.
            is_state = model.backoff != 0
            is_state[model.context] = True
            keys = pack_pairs(model.context + empty_state, model.word)
            _insert_model(automaton, empty_state, keys, model.log_prob, is_state)
            _, start_state = score_word(automaton, empty_state, START)
            automaton.start_states[index] = start_state
        return automaton


@kernel
def score_word(automaton: Automaton, state: int, word: int) -> tuple[float, int]:
    """Return log p(word | state) and the next state. A word that the model lacks is read as the unknown word."""
    log_prob = 0.0
    context = state
    while True:
        key = (np.int64(context) << 32) | word
        transition = automaton.transitions[_find_slot(automaton.transitions, key)]
        if transition["key"] >= 0:
            return log_prob + transition["log_prob"], transition["next_state"]
        log_prob += automaton.states[context]["backoff"]
        context = automaton.states[context]["backoff_state"]
        if context < 0:  # not even a 1-gram has the word, so start over
            log_prob = 0.0
            context = state
            word = UNKNOWN


@kernel_helper
def _find_slot(transitions: Shaped[np.ndarray, " slot"], key: int | np.int64) -> int:
    """Return the slot that holds the key, or the free slot where it belongs, by linear probing."""
    slot_mask = len(transitions) - 1
    slot = hash_combine(0, key) & slot_mask
    while transitions[slot]["key"] != key and transitions[slot]["key"] >= 0:
        slot = (slot + 1) & slot_mask
    return slot


@kernel
def _insert_model(
    automaton: Automaton,
    empty_state: int,
    keys: Int64[np.ndarray, " ngram"],
    log_probs: Float32[np.ndarray, " ngram"],
    is_state: Bool[np.ndarray, " ngram"],
) -> None:
    """Add one model's n-grams to the automaton, shortest first.

    Args:
        automaton: The automaton to fill.
        empty_state: The state of the model's empty n-gram. The n-gram in row r has the state `empty_state + r`.
        keys: The key of each n-gram's transition.
        log_probs: The log-probability of each n-gram.
        is_state: Whether each n-gram can affect later scores. If not, its transition leads to a shorter state.
    """
    transitions = automaton.transitions
    states = automaton.states
    states[empty_state]["backoff_state"] = -1
    for ngram in range(1, len(keys)):
        context = keys[ngram] >> 32
        word = keys[ngram] & 0xFFFFFFFF

        # The n-gram backs off to where its word leads from the longest shorter context that has that word.
        backoff_state = empty_state
        shorter_context = states[context]["backoff_state"]
        while shorter_context >= 0:
            transition = transitions[_find_slot(transitions, (np.int64(shorter_context) << 32) | word)]
            if transition["key"] >= 0:
                backoff_state = transition["next_state"]
                break
            shorter_context = states[shorter_context]["backoff_state"]
        states[empty_state + ngram]["backoff_state"] = backoff_state

        transition = transitions[_find_slot(transitions, keys[ngram])]
        transition["key"] = keys[ngram]
        transition["log_prob"] = log_probs[ngram]
        if is_state[ngram]:
            transition["next_state"] = empty_state + ngram
        else:
            transition["next_state"] = backoff_state
