"""Batched beam search. A beam of one is greedy decoding.

At each step, every unfinished hypothesis can either end or be extended by a token. The good endings are put aside as
results, and the best extensions form the next beam. An example leaves the batch once none of them can win.

The bookkeeping is many operations on small arrays, at which NumPy is several times as quick as PyTorch.
"""

from collections.abc import Sequence

import numpy as np

from seqlens.core.constants import END, START
from seqlens.search.decoding import Decoding, Extensions, Hypothesis, Link, NextTokens
from seqlens.search.endings import Endings
from seqlens.search.no_repeat import NoRepeat
from seqlens.search.terms import TermRule

_DROP_SHARE = 1 / 8  # dropping finished examples copies the context, so it waits until this share has finished


def beam_search(
    decoding: Decoding,
    limits: Sequence[int],
    *,
    beam: int = 1,
    nbest: int = 1,
    length_penalty: float = 0.0,
    banned: Sequence[int] = (),
    rivals: int = 0,
    min_length: int = 0,
    no_repeat: int = 0,
    terms: TermRule | None = None,
    links: list[Link] | None = None,
) -> list[list[Hypothesis]]:
    """Find the best outputs for each example of a batch.

    Args:
        decoding: The model, with the batch's sources.
        limits: The most tokens that each example's output may have, without the end token.
        beam: How many unfinished hypotheses are kept for each example.
        nbest: How many outputs are returned for each example, at most.
        length_penalty: Outputs are ranked by log p / length ** length_penalty, where the length counts the end token.
        banned: The ids of tokens that are never written.
        rivals: If this is above `nbest`, as many outputs are returned. The first `nbest` are the same as without it.
        min_length: The fewest tokens that an output may have. No limit may be lower.
        no_repeat: If it is not 0, no run of this many tokens occurs twice in an output.
        terms: What each output must hold.
        links: An empty list, which gets the beam of each step, pruned hypotheses included.

    Returns:
        For each example, its outputs from the best to the worst. There are none if the rules allow none.
    """
    links = [] if links is None else links
    endings = Endings(limits, beam, nbest, rivals, length_penalty, links)
    cannot_extend = np.array([*banned, END])
    repeats = NoRepeat(no_repeat, len(limits)) if no_repeat else None
    tokens = np.full(len(limits), START, dtype=np.int64)
    log_probs = np.zeros((len(limits), 1))  # of the unfinished hypotheses, [examples, hypotheses]

    for position in range(max(limits) + 1):
        next_tokens = decoding.step(tokens, position)
        ending_log_probs = log_probs + next_tokens.of_ending().reshape(log_probs.shape)
        if position < min_length:
            ending_log_probs[:] = -np.inf
        if terms is not None:
            ending_log_probs[~terms.may_end().reshape(log_probs.shape)] = -np.inf
            wanted = terms.wanted(next_tokens)
        next_tokens.ban(slice(None), cannot_extend)
        if repeats is not None:
            repeats.ban(next_tokens)
        own_best = None
        if terms is None:
            extensions = _best_extensions(log_probs, next_tokens, beam)
        else:
            extensions = terms.extensions(log_probs, next_tokens, wanted, beam)
            own_best = terms.best_extensions.reshape(log_probs.shape)

        has_attention = next_tokens.source_positions is not None
        done_count = endings.put_aside(position, ending_log_probs, extensions.log_probs, has_attention, own_best)
        if done_count == len(log_probs):
            break
        if done_count >= _DROP_SHARE * len(log_probs):
            staying = endings.drop_done()
            extensions = Extensions(*(values[staying] for values in extensions))
            decoding.keep_examples(staying)

        # Go on with the best extensions.
        parents = extensions.parents.ravel()
        tokens = extensions.tokens.ravel()
        if beam > 1 or len(parents) < len(log_probs):  # otherwise each row is its own parent
            decoding.keep_hypotheses(parents)
        for rule in (repeats, terms):
            if rule is not None:
                rule.advance(parents, tokens)
        token_log_probs = extensions.token_log_probs.ravel().tolist()
        links.append(Link(parents.tolist(), tokens.tolist(), token_log_probs, next_tokens.source_positions))
        log_probs = extensions.log_probs

    return endings.results()


def _best_extensions(log_probs: np.ndarray, next_tokens: NextTokens, beam: int) -> Extensions:
    """Choose each example's likeliest pairs of a hypothesis and a next token, from each hypothesis's best tokens."""
    examples, hypotheses = log_probs.shape
    count = min(beam, next_tokens.log_probs.shape[1])
    token_log_probs, tokens = next_tokens.best(count)
    if beam == 1:
        return Extensions(log_probs + token_log_probs, np.arange(examples)[:, None], tokens, token_log_probs)

    totals = (log_probs.reshape(-1, 1) + token_log_probs).reshape(examples, hypotheses * count)
    best = (-totals).argsort(axis=1, kind="stable")[:, :beam]
    if examples > 1:
        best += np.arange(examples)[:, None] * (hypotheses * count)  # into the flattened arrays
    return Extensions(totals.take(best), best // count, tokens.take(best), token_log_probs.take(best))
