"""Batched beam search. A beam of one is greedy decoding.

At each step, every unfinished hypothesis can either end or be extended by a token. The good endings are put aside as
results, and the best extensions form the next beam. An example leaves the batch once none of them can win.

The bookkeeping is many operations on small arrays, at which NumPy is several times as quick as PyTorch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqlens.core.constants import END, START
from seqlens.search.decoding import Decoding, Extensions, Hypothesis, NextTokens
from seqlens.search.no_repeat import NoRepeat
from seqlens.search.terms import TermRule

_DROP_SHARE = 1 / 8  # dropping finished examples copies the context, so it waits until this share has finished


class Link(NamedTuple):
    """The last token of each row of a beam, and the row of the beam before that it extends."""

    parents: list[int]
    tokens: list[int]
    token_log_probs: list[float]
    source_positions: list[int] | None  # by the parent's row


class _Endings(NamedTuple):
    """What each unfinished hypothesis would be if it ended at this step. All are [examples, hypotheses]."""

    log_probs: np.ndarray
    scores: np.ndarray
    truncated: np.ndarray


class _Examples:
    """The examples that are still in the batch, and how their finished hypotheses stand."""

    def __init__(self, limits: np.ndarray, nbest: int) -> None:
        self.indices = np.arange(len(limits))  # in the batch as it was given
        self.limits = limits
        self.best_scores = np.full((len(limits), nbest), -np.inf)  # in rising order
        self.finished_counts = np.zeros_like(limits)
        self.done = np.zeros(len(limits), dtype=bool)

    def add_scores(self, scores: np.ndarray, accepted: np.ndarray) -> np.ndarray:
        """Count the accepted endings in, and return which of them are among their example's best so far."""
        nbest = self.best_scores.shape[1]
        all_scores = np.concatenate([self.best_scores, np.where(accepted, scores, -np.inf)], axis=1)
        self.best_scores = np.sort(all_scores, axis=1)[:, -nbest:]
        self.finished_counts += accepted.sum(axis=1)
        return accepted & (scores >= self.best_scores[:, :1])

    def keep(self, staying: np.ndarray) -> None:
        for name, values in vars(self).items():
            setattr(self, name, values[staying])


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
    kept = max(nbest, rivals)
    # Under a length penalty, a longer search could find a better output than the one that it would end with otherwise.
    deciding = nbest if length_penalty else kept
    examples = _Examples(np.array(limits), kept)
    results: list[list[Hypothesis]] = [[] for _ in limits]
    cannot_extend = np.array([*banned, END])
    repeats = NoRepeat(no_repeat, len(limits)) if no_repeat else None
    tokens = np.full(len(limits), START, dtype=np.int64)
    log_probs = np.zeros((len(limits), 1))  # of the unfinished hypotheses, [examples, hypotheses]
    links = [] if links is None else links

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
        if terms is None:
            extensions = _best_extensions(log_probs, next_tokens, beam)
        else:
            extensions = terms.extensions(log_probs, next_tokens, wanted, beam)
        best_unfinished = extensions.log_probs[:, 0]

        # Put the good endings aside.
        at_limit = examples.limits == position
        length_factor = (position + 1) ** length_penalty
        accepted = (_are_good(ending_log_probs, extensions, beam) | at_limit[:, None]) & ~examples.done[:, None]
        accepted &= ending_log_probs > -np.inf
        if accepted.any():
            truncated = at_limit[:, None] & (ending_log_probs < best_unfinished[:, None])
            endings = _Endings(ending_log_probs, ending_log_probs / length_factor, truncated)
            among_best = examples.add_scores(endings.scores, accepted)
            has_attention = next_tokens.source_positions is not None
            for example, hypothesis in _finish(endings, among_best, links, has_attention):
                results[examples.indices[example]].append(hypothesis)

        # Log-probabilities only fall, which gives a sure bound. Under a length penalty that bound is loose, so a full
        # beam of finished hypotheses that the best unfinished one cannot match now also ends the search.
        cannot_win = best_unfinished / (examples.limits + 1) ** length_penalty <= examples.best_scores[:, 0]
        is_behind = best_unfinished / length_factor <= examples.best_scores[:, -deciding]
        examples.done |= at_limit | cannot_win | (is_behind & (examples.finished_counts >= beam))

        done_count = np.count_nonzero(examples.done)
        if done_count == len(examples.done):
            break
        if done_count >= _DROP_SHARE * len(examples.done):
            staying = np.flatnonzero(~examples.done)
            examples.keep(staying)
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

    return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[:kept] for hypotheses in results]


def _best_extensions(log_probs: np.ndarray, next_tokens: NextTokens, beam: int) -> Extensions:
    """Choose each example's likeliest pairs of a hypothesis and a next token, from each hypothesis's best tokens."""
    examples, hypotheses = log_probs.shape
    count = min(beam, next_tokens.log_probs.shape[1])
    token_log_probs, tokens = next_tokens.best(count)
    if beam == 1:
        return Extensions(log_probs + token_log_probs, np.arange(examples)[:, None], tokens, token_log_probs)

    totals = (log_probs.reshape(-1, 1) + token_log_probs).reshape(examples, hypotheses * count)
    best = np.argsort(-totals, axis=1, kind="stable")[:, :beam]
    best += np.arange(examples)[:, None] * (hypotheses * count)  # into the flattened arrays
    return Extensions(totals.take(best), best // count, tokens.take(best), token_log_probs.take(best))


def _are_good(ending_log_probs: np.ndarray, extensions: Extensions, beam: int) -> np.ndarray:
    """Return which endings are among the `beam` best moves of their example."""
    if extensions.log_probs.shape[1] < beam:  # the beam has room for every move
        return np.ones_like(ending_log_probs, dtype=bool)
    if beam == 1:
        return ending_log_probs >= extensions.log_probs
    moves = np.sort(np.concatenate([ending_log_probs, extensions.log_probs], axis=1), axis=1)
    return ending_log_probs >= moves[:, -beam, None]


def _finish(
    endings: _Endings, chosen: np.ndarray, links: list[Link], has_attention: bool
) -> Iterator[tuple[int, Hypothesis]]:
    """Yield the example and the hypothesis of each chosen ending, by following its links back to the start."""
    rows = np.flatnonzero(chosen)
    columns = (rows, endings.scores.take(rows), endings.log_probs.take(rows), endings.truncated.take(rows))
    for last_row, score, log_prob, truncated in zip(*(column.tolist() for column in columns), strict=True):
        tokens = []
        token_log_probs = []
        positions = []
        row = last_row
        for link in reversed(links):
            tokens.append(link.tokens[row])
            token_log_probs.append(link.token_log_probs[row])
            row = link.parents[row]
            if link.source_positions is not None:
                positions.append(link.source_positions[row])
        source_positions = positions[::-1] if has_attention else None
        hypothesis = Hypothesis(score, log_prob, tokens[::-1], token_log_probs[::-1], source_positions, truncated)
        yield last_row // chosen.shape[1], hypothesis
