"""Stack decoding (Koehn 2004): stack n holds the best hypotheses that have translated n source words.

A stack is filled best first from a priority queue, as in cube pruning (Huang and Chiang 2007), so that the language
models never score most of the possible expansions.
"""

from seqlens.phrases.kernels import hash_combine, kernel, kernel_helper
from seqlens.phrases.language.model import END, score_word
from seqlens.phrases.search.features import DISTORTION, LANGUAGE_MODELS, ORIENTATION_AFTER, ORIENTATION_BEFORE
from seqlens.phrases.search.future_cost import cover, fill_future_costs, future_cost
from seqlens.phrases.search.heap import drop_top, push, replace_top
from seqlens.phrases.search.lattice import Lattice, SearchInputs
from seqlens.phrases.search.options import TranslationOptions
from seqlens.phrases.table.extraction import DISCONTINUOUS, MONOTONE, NUM_ORIENTATIONS, SWAP

_FIXED_POINT_SCALE = 2**24  # turns a log-probability of the reordering table into a whole number, for hashing


@kernel
def stack_search(inputs: SearchInputs, first_token: int, num_words: int, lattice: Lattice) -> int:
    """Fill the lattice for one sentence, and return its best complete hypothesis. The other complete ones are its arcs.

    Args:
        inputs: The translation options of the batch, the language models and the weights.
        first_token: Where the sentence starts among the tokens of the batch.
        num_words: The length of the sentence.
        lattice: Newly allocated arrays for a sentence of that length.
    """
    options = inputs.options
    queue = lattice.expansion_queue
    pop_limit = len(lattice.scored_queue.items)
    fill_future_costs(options, first_token, num_words, lattice.future_costs)
    _add_empty_hypothesis(inputs, lattice)
    num_hypotheses = 1

    for num_covered in range(1, num_words + 1):
        num_queued = _queue_expansions(inputs, first_token, num_words, num_covered, lattice)
        num_scored = 0
        while num_queued and num_scored < pop_limit:
            top = queue.items[0]
            expansion = lattice.expansions[top]
            score = _expand(inputs, num_words, top, num_hypotheses, lattice)
            num_scored = push(lattice.scored_queue, num_scored, score + expansion["future_cost"], num_hypotheses)
            num_hypotheses += 1

            # The expansion stays in the queue for as long as its span has another option.
            span = options.span[expansion["option"]]
            next_option = expansion["option"] + 1
            expansion["option"] = next_option
            if next_option < options.span_starts[span + 1]:
                replace_top(queue, num_queued, expansion["base"] + options.estimate[next_option], top)
            else:
                num_queued = drop_top(queue, num_queued)
        _recombine_into_stack(options, num_covered, num_covered == num_words, num_scored, lattice)
    return lattice.stacks[num_words, 0]


@kernel_helper
def _add_empty_hypothesis(inputs: SearchInputs, lattice: Lattice) -> None:
    """Make hypothesis 0, and put it in stack 0."""
    empty = lattice.hypotheses[0]
    empty["score"] = 0
    empty["coverage"] = 0
    empty["first_gap"] = 0
    empty["start"] = 0
    empty["end"] = 0
    empty["option"] = -1
    empty["previous"] = -1
    empty["winner"] = 0
    empty["next_arc"] = -1
    for model in range(lattice.lm_states.shape[1]):
        lattice.lm_states[0, model] = inputs.automaton.start_states[model]
    lattice.stacks[0, 0] = 0
    lattice.stack_sizes[0] = 1


@kernel_helper
def orientation_between(previous_start: int, previous_end: int, start: int, end: int) -> int:
    """Return the orientation of a source span to the span that was translated just before it."""
    if start == previous_end:
        return MONOTONE
    if end == previous_start:
        return SWAP
    return DISCONTINUOUS


@kernel_helper
def _reordering_score(inputs: SearchInputs, previous_option: int, jump: int, orientation: int) -> float:
    """Return the distortion cost of a jump plus the previous phrase's score for it. Neither needs the next option."""
    score = inputs.weights[DISTORTION] * abs(jump)
    if previous_option >= 0:
        weight = inputs.weights[ORIENTATION_AFTER + orientation]
        score += weight * inputs.options.orientations[previous_option, NUM_ORIENTATIONS + orientation]
    return score


@kernel_helper
def _queue_expansions(
    inputs: SearchInputs, first_token: int, num_words: int, num_covered: int, lattice: Lattice
) -> int:
    """Queue every span that takes a hypothesis of an earlier stack to `num_covered` words, and return their number."""
    options = inputs.options
    tied_words = options.tied_words[first_token:]
    num_queued = 0
    for length in range(1, min(options.max_length, num_covered) + 1):
        stack = num_covered - length
        span_bits = (1 << length) - 1
        for previous_index in lattice.stacks[stack, : lattice.stack_sizes[stack]]:
            previous = lattice.hypotheses[previous_index]
            first_gap = previous["first_gap"]
            # A phrase that leaves the first gap open must end within this many words of it.
            window = min(inputs.distortion_limit, options.words_to_wall[first_token + first_gap])
            last_start = min(first_gap + max(window - length, 0), num_words - length)
            for start in range(first_gap, last_start + 1):
                end = start + length
                jump = start - previous["end"]
                span = (first_token + start) * options.max_length + length - 1
                best_option = options.span_starts[span]
                overlaps = (previous["coverage"] >> (start - first_gap)) & span_bits
                if overlaps or best_option == options.span_starts[span + 1] or abs(jump) > inputs.distortion_limit:
                    continue
                # Tied words are neither entered nor left by a jump, and none may lie beyond the window.
                if jump != 0 and (tied_words[start] or tied_words[previous["end"]]):
                    continue
                if start > first_gap and end + tied_words[end] - first_gap > window:
                    continue

                new_first_gap, new_coverage = cover(first_gap, previous["coverage"], start, end)
                future = future_cost(lattice.future_costs, new_first_gap, new_coverage)
                # A jump ahead must be paid for again on the way back (Moore and Quirk 2007).
                is_incomplete = new_first_gap < num_words
                future += inputs.weights[DISTORTION] * abs(end - new_first_gap) * is_incomplete
                orientation = orientation_between(previous["start"], previous["end"], start, end)

                expansion = lattice.expansions[num_queued]
                expansion["previous"] = previous_index
                expansion["option"] = best_option
                expansion["start"] = start
                expansion["end"] = end
                expansion["future_cost"] = future
                score = previous["score"] + _reordering_score(inputs, previous["option"], jump, orientation)
                expansion["base"] = score + future
                priority = expansion["base"] + options.estimate[best_option]
                num_queued = push(lattice.expansion_queue, num_queued, priority, num_queued)
    return num_queued


@kernel_helper
def _expand(inputs: SearchInputs, num_words: int, expansion_index: int, index: int, lattice: Lattice) -> float:
    """Make hypothesis `index` from the next option of an expansion, and return its score."""
    options = inputs.options
    weights = inputs.weights
    expansion = lattice.expansions[expansion_index]
    previous_index = expansion["previous"]
    option = expansion["option"]
    start = expansion["start"]
    end = expansion["end"]

    previous = lattice.hypotheses[previous_index]
    hypothesis = lattice.hypotheses[index]
    hypothesis["previous"] = previous_index
    hypothesis["option"] = option
    hypothesis["start"] = start
    hypothesis["end"] = end
    hypothesis["next_arc"] = -1
    hypothesis["first_gap"], hypothesis["coverage"] = cover(previous["first_gap"], previous["coverage"], start, end)
    is_complete = hypothesis["first_gap"] == num_words

    orientation = orientation_between(previous["start"], previous["end"], start, end)
    score = expansion["base"] - expansion["future_cost"] + options.score[option]
    score += weights[ORIENTATION_BEFORE + orientation] * options.orientations[option, orientation]
    if is_complete:
        orientation_to_end = orientation_between(start, end, num_words, num_words + 1)
        score += _reordering_score(inputs, option, 0, orientation_to_end)

    for model in range(lattice.lm_states.shape[1]):
        state = lattice.lm_states[previous_index, model]
        phrase_log_prob = 0.0
        for token in range(options.token_starts[option], options.token_starts[option + 1]):
            log_prob, state = score_word(inputs.automaton, state, options.tokens[token, model])
            phrase_log_prob += log_prob
        if is_complete:
            end_log_prob, _ = score_word(inputs.automaton, state, END)
            phrase_log_prob += end_log_prob
        lattice.lm_states[index, model] = state
        lattice.lm_log_probs[index, model] = phrase_log_prob
        score += weights[LANGUAGE_MODELS + model] * phrase_log_prob
    hypothesis["score"] = score
    return score


@kernel_helper
def _recombine_into_stack(
    options: TranslationOptions, num_covered: int, is_complete: bool, num_scored: int, lattice: Lattice
) -> None:
    """Take the scored hypotheses from best to worst and recombine them, until the stack is full.

    Complete hypotheses have nothing left to score, so they are all recombined into one.
    """
    hypotheses = lattice.hypotheses
    keys = lattice.recombination_keys
    stack = lattice.stacks[num_covered]
    size = 0
    while num_scored and (is_complete or size < len(stack)):
        index = lattice.scored_queue.items[0]
        num_scored = drop_top(lattice.scored_queue, num_scored)
        key = 0 if is_complete else _recombination_key(options, index, lattice)
        slot = 0
        while slot < size and keys[slot] != key:
            slot += 1

        if slot == size:
            winner = index
            stack[size] = index
            keys[size] = key
            size += 1
        else:
            winner = stack[slot]
            last_arc = hypotheses[winner]["last_arc"]
            hypotheses[last_arc]["next_arc"] = index
        hypotheses[index]["winner"] = winner
        hypotheses[winner]["last_arc"] = index
    lattice.stack_sizes[num_covered] = size


@kernel_helper
def _recombination_key(options: TranslationOptions, index: int, lattice: Lattice) -> int:
    """Return a 64-bit hash of everything about a hypothesis that later scores depend on."""
    hypothesis = lattice.hypotheses[index]
    # Where the last phrase starts matters only if an untranslated word before it could swap with it.
    swappable_start = 0
    if hypothesis["start"] > hypothesis["first_gap"]:
        swappable_start = hypothesis["start"]
    key = hash_combine(1, hypothesis["coverage"])
    key = hash_combine(key, hypothesis["first_gap"])
    key = hash_combine(key, hypothesis["end"])
    key = hash_combine(key, swappable_start)
    for orientation in range(NUM_ORIENTATIONS):
        log_prob_after = options.orientations[hypothesis["option"], NUM_ORIENTATIONS + orientation]
        key = hash_combine(key, int(log_prob_after * _FIXED_POINT_SCALE))
    for state in lattice.lm_states[index]:
        key = hash_combine(key, state)
    return key
