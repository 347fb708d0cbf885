"""The rule that an output holds some terms, by dynamic beam allocation (Post and Vilar 2018; Hu et al. 2019).

A hypothesis that has written more of its terms is usually less likely than one that has put them off. So hypotheses
compete only within a bank of those that have come equally far, and the banks take turns in filling the beam.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, final

import numpy as np

from seqlens.core.constants import START
from seqlens.search.decoding import Extensions, NextTokens

Term = tuple[tuple[int, ...], ...]  # the ids of each of its spellings, of which any one will do

_LAST_RESORT = 1e4  # in nats, for a term's token that the model has ruled out


class WordEdges(NamedTuple):
    """Which tokens run together into one word. A term must be whole words: `cats` does not hold `cat`."""

    ends_in_letter: frozenset[int]
    continues_word: frozenset[int]


class _Progress(NamedTuple):
    """How far one hypothesis has come with its terms."""

    missing: tuple[Term, ...]
    written: int = 0  # the tokens that the terms before count for
    begun: tuple[int, ...] = ()  # the start of a missing term, which the hypothesis ends with
    last: int = START
    ends_with_term: bool = False

    @property
    def bank(self) -> int:
        return self.written + len(self.begun)


class _Move(NamedTuple):
    log_prob: float
    parent: int
    token: int
    token_log_prob: float


@final
class TermRule:
    """Follows the hypotheses of one search through their terms, and chooses their extensions.

    Args:
        terms: The terms of each example of the batch.
        edges: The words of the model's vocabulary.
    """

    def __init__(self, terms: Sequence[Sequence[Term]], edges: WordEdges) -> None:
        self._edges = edges
        self._continuations = np.array(sorted(edges.continues_word), dtype=np.int64)
        self._rows = [_Progress(tuple(of_example)) for of_example in terms]

    def may_end(self) -> np.ndarray:
        """Return which hypotheses have all their terms."""
        return np.array([not progress.missing for progress in self._rows])

    def wanted(self, next_tokens: NextTokens) -> list[dict[int, float]]:
        """Return the tokens that would bring each row further, with their log-probabilities. No ban holds for them."""
        pairs = [(row, token) for row, progress in enumerate(self._rows) for token in self._helpful(progress)]
        rows, tokens = np.array(pairs, dtype=np.int64).reshape(-1, 2).T.copy()
        wanted: list[dict[int, float]] = [{} for _ in self._rows]
        for (row, token), log_prob in zip(pairs, next_tokens.at(rows, tokens).tolist(), strict=True):
            wanted[row][token] = max(log_prob, -_LAST_RESORT)
        return wanted

    def extensions(
        self, log_probs: np.ndarray, next_tokens: NextTokens, wanted: list[dict[int, float]], beam: int
    ) -> Extensions:
        """Fill each example's beam from its likeliest tokens and its wanted ones. `log_probs` is [examples, rows]."""
        closed = np.flatnonzero([self._must_end_word(progress) for progress in self._rows])
        next_tokens.ban(closed[:, None], self._continuations)
        values, tokens = (part.tolist() for part in next_tokens.best(min(beam, next_tokens.log_probs.shape[1])))

        beams = []
        for example, of_example in enumerate(log_probs.tolist()):
            moves = []
            for row, log_prob in enumerate(of_example, example * len(of_example)):
                likeliest = zip(tokens[row], values[row], strict=True)
                for token, value in ({t: v for t, v in likeliest if v > -np.inf} | wanted[row]).items():
                    if log_prob > -np.inf:
                        moves.append(_Move(log_prob + value, row, token, value))
            kept = self._allocate(moves, beam)
            no_move = _Move(-np.inf, example * len(of_example), START, -np.inf)
            beams.append(kept + [no_move] * (beam - len(kept)))
        totals, parents, chosen, token_log_probs = np.array(beams).transpose(2, 0, 1)
        return Extensions(totals, parents.astype(np.int64), chosen.astype(np.int64), token_log_probs)

    def advance(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        self._rows = list(map(self._after, [self._rows[row] for row in parents], tokens.tolist()))

    def _allocate(self, moves: list[_Move], beam: int) -> list[_Move]:
        """Take the best move of each bank, from the furthest bank down, then the second best, and so on."""
        banks = defaultdict(list)
        for move in sorted(moves, reverse=True):
            banks[self._after(self._rows[move.parent], move.token).bank].append(move)
        turns = zip_longest(*(banks[bank] for bank in sorted(banks, reverse=True)))
        return sorted(list(filter(None, chain.from_iterable(turns)))[:beam], reverse=True)

    def _helpful(self, progress: _Progress) -> set[int]:
        length = len(progress.begun)
        spellings = list(chain.from_iterable(progress.missing))
        if length:
            return {ids[length] for ids in spellings if ids[:length] == progress.begun}
        return {ids[0] for ids in spellings if not self._are_one_word(progress.last, ids[0])}

    def _after(self, progress: _Progress, token: int) -> _Progress:
        starts = [(*progress.begun, token)] if progress.begun else []
        if not self._are_one_word(progress.last, token):
            starts.append((token,))
        missing = progress.missing
        for begun in starts:
            for index, term in enumerate(missing):
                if begun in term:
                    written = progress.written + max(map(len, term))
                    return _Progress(missing[:index] + missing[index + 1 :], written, (), token, ends_with_term=True)
            if any(ids[: len(begun)] == begun for term in missing for ids in term):
                return _Progress(missing, progress.written, begun, token)
        return _Progress(missing, progress.written, (), token)

    def _are_one_word(self, first: int, second: int) -> bool:
        return first in self._edges.ends_in_letter and second in self._edges.continues_word

    def _must_end_word(self, progress: _Progress) -> bool:
        return progress.ends_with_term and progress.last in self._edges.ends_in_letter
