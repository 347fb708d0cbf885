"""The data of one sentence's search: its inputs, and the lattice of hypotheses that it builds."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Float64, Int32, Int64, Shaped

from seqlens.phrases.language.model import Automaton
from seqlens.phrases.search.future_cost import FutureCosts
from seqlens.phrases.search.heap import Heap
from seqlens.phrases.search.options import TranslationOptions

# A partial translation: an earlier hypothesis with one more phrase. Hypotheses that no later score could tell apart are
# recombined. Only the best of them, the winner, is expanded. The others stay as its arcs, for the n-best list.
_HYPOTHESIS = np.dtype(
    [
        ("score", np.float64),  # of all its phrases, without the future cost
        ("coverage", np.int64),  # with `first_gap`, the words that it has translated; see future_cost.py
        ("first_gap", np.int32),
        ("start", np.int32),  # the source span of its last phrase
        ("end", np.int32),
        ("option", np.int32),  # the translation option of its last phrase; -1 in the empty hypothesis
        ("previous", np.int32),  # the hypothesis that it expands; -1 in the empty hypothesis
        ("winner", np.int32),  # the hypothesis that it was recombined into, which may be itself
        ("next_arc", np.int32),  # the next best hypothesis with the same winner, or -1
        ("last_arc", np.int32),  # in a winner, the end of the list that `next_arc` makes
    ]
)
# One hypothesis followed by one source span, whose options are tried from best to worst.
_EXPANSION = np.dtype(
    [
        ("base", np.float64),  # the part of the priority that all options of the span share, with the future cost
        ("future_cost", np.float64),
        ("previous", np.int32),  # the hypothesis to expand
        ("option", np.int32),  # the best option that has not been tried
        ("start", np.int32),  # the source span
        ("end", np.int32),
    ]
)


class SearchInputs(NamedTuple):
    """What the searches of all sentences of a batch read."""

    options: TranslationOptions
    automaton: Automaton
    weights: Float64[np.ndarray, " weight"]
    distortion_limit: int  # the longest jump, and the furthest that a phrase may end beyond an untranslated word


class Lattice(NamedTuple):
    """The arrays that the search of one sentence fills. Hypothesis 0 is the empty one."""

    hypotheses: Shaped[np.ndarray, " hypothesis"]  # of `_HYPOTHESIS`
    lm_states: Int32[np.ndarray, "hypothesis model"]  # each language model's state after the hypothesis
    lm_log_probs: Float32[np.ndarray, "hypothesis model"]  # each language model's score of its last phrase
    stacks: Int32[np.ndarray, "word+1 beam"]  # [n]: the winners that have translated n words, best first
    stack_sizes: Int64[np.ndarray, " word+1"]
    future_costs: FutureCosts

    # Scratch space for the stack that is being filled.
    expansions: Shaped[np.ndarray, " expansion"]  # of `_EXPANSION`
    expansion_queue: Heap  # the expansions, by the estimated score of their next option
    scored_queue: Heap  # the new hypotheses, by their score plus future cost
    recombination_keys: Int64[np.ndarray, " beam"]  # of the hypotheses in the stack

    @staticmethod
    def allocate(inputs: SearchInputs, num_words: int, beam: int, pop_limit: int) -> "Lattice":
        """Make the arrays for a search that scores `pop_limit` hypotheses for each stack, and keeps `beam` of them."""
        max_hypotheses = 1 + num_words * pop_limit
        max_expansions = beam * inputs.options.max_length * (inputs.distortion_limit + 1)
        num_models = len(inputs.automaton.start_states)
        return Lattice(
            hypotheses=np.empty(max_hypotheses, _HYPOTHESIS),
            lm_states=np.empty((max_hypotheses, num_models), np.int32),
            lm_log_probs=np.empty((max_hypotheses, num_models), np.float32),
            stacks=np.empty((num_words + 1, beam), np.int32),
            stack_sizes=np.empty(num_words + 1, np.int64),
            future_costs=FutureCosts.allocate(num_words, inputs.distortion_limit),
            expansions=np.empty(max_expansions, _EXPANSION),
            expansion_queue=Heap.allocate(max_expansions),
            scored_queue=Heap.allocate(pop_limit),
            recombination_keys=np.empty(beam, np.int64),
        )
