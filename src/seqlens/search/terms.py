"""The rule that an output holds some terms, by dynamic beam allocation (Post and Vilar 2018; Hu et al. 2019).

A hypothesis that has written more of its terms is usually less likely than one that has put them off. So hypotheses
compete only within a bank of those that have come equally far, and the banks take turns in filling the beam.

That alone puts an unlikely term wherever it costs least, which is often after the sentence's end, beside the model's
own word for it. So a term can be tied to the source tokens that it stands for (Hasler et al. 2018).
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, final

import numpy as np

from seqlens.core.constants import START
from seqlens.search.decoding import LAST_RESORT, Extensions, NextTokens

_OF_OWN_ACCORD = math.log(0.1)  # a term whose tokens are all this likely needs no attention to show its place
_HAS_ENDED = math.log(0.5)  # the log-probability of the end token, beyond which all further text is filler


class Term(NamedTuple):
    """Words that an output must hold."""

    spellings: tuple[tuple[int, ...], ...]  # the ids of each; any one will do
    positions: frozenset[int] = frozenset()  # of the source tokens that it stands for, if they are known

    @property
    def length(self) -> int:
        return max(map(len, self.spellings))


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
    attended: tuple[int | None, ...] = ()  # the source position at each token of `begun`
    otherwise: "_Progress | None" = None  # if it ends with a term: how far it has come should that word go on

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
        min_length: The fewest tokens that an output may have.

    Attributes:
        best_extensions: For each hypothesis, the log-probability of its likeliest extension at this step.
    """

    def __init__(self, terms: Sequence[Sequence[Term]], edges: WordEdges, min_length: int = 0) -> None:
        self._min_length = min_length
        self.best_extensions = np.zeros(0)
        self._position = 0
        self._has_ended: list[bool] = []
        self._attended: list[int | None] = []  # by each row at this step
        self._edges = edges
        self._continuations = np.array(sorted(edges.continues_word), dtype=np.int64)
        self._rows = [_Progress(tuple(of_example)) for of_example in terms]
        self._term_tokens = {token for term in chain(*terms) for ids in term.spellings for token in ids}

    def may_end(self) -> np.ndarray:
        """Return which hypotheses have all their terms."""
        return np.array([not progress.missing for progress in self._rows])

    def wanted(self, next_tokens: NextTokens) -> list[dict[int, float]]:
        """Return the tokens that would bring each row further, with their log-probabilities. No ban holds for them."""
        self._attended = [None] * len(self._rows)
        if next_tokens.source_positions:
            self._attended = [*next_tokens.source_positions]
        if self._position == 0 and next_tokens.source_positions:  # the first step looks at the source as a whole
            self._attended = [0] * len(self._rows)
        triples = []
        for row, progress in enumerate(self._rows):
            triples += [(row, *pair) for pair in self._helpful(progress, self._attended[row]).items()]
        rows, tokens, _ = np.array(triples, dtype=np.int64).reshape(-1, 3).T.copy()
        wanted: list[dict[int, float]] = [{} for _ in self._rows]
        for (row, token, is_in_place), log_prob in zip(triples, next_tokens.at(rows, tokens).tolist(), strict=True):
            if is_in_place or log_prob >= _OF_OWN_ACCORD:
                wanted[row][token] = max(log_prob, -LAST_RESORT)
            else:
                wanted[row][token] = -np.inf

        # Under a length penalty, filler would pay, since it thins out the cost of the terms.
        self._has_ended = [False] * len(self._rows)
        if self._position >= self._min_length:
            for row, (progress, ending) in enumerate(zip(self._rows, next_tokens.of_ending().tolist(), strict=True)):
                self._has_ended[row] = ending > _HAS_ENDED and all(term.positions for term in progress.missing)
        return wanted

    def extensions(
        self, log_probs: np.ndarray, next_tokens: NextTokens, wanted: list[dict[int, float]], beam: int
    ) -> Extensions:
        """Fill each example's beam from its likeliest tokens and its wanted ones. `log_probs` is [examples, rows]."""
        values, tokens = (part.tolist() for part in next_tokens.best(min(beam, next_tokens.log_probs.shape[1])))
        # A hypothesis that has just written a term needs a way to end that word, however unlikely.
        closing = [row for row, progress in enumerate(self._rows) if self._is_in_last_word_of_term(progress)]
        if closing:
            next_tokens.ban(np.array(closing)[:, None], self._continuations)
            closing_values, closing_tokens = (part.tolist() for part in next_tokens.best(1))
            for row in closing:
                values[row] += closing_values[row]
                tokens[row] += closing_tokens[row]

        self.best_extensions = np.full(len(self._rows), -np.inf)
        beams = []
        for example, of_example in enumerate(log_probs.tolist()):
            moves = []
            for row, log_prob in enumerate(of_example, example * len(of_example)):
                if log_prob == -np.inf or self._has_ended[row]:
                    continue
                likeliest = zip(tokens[row], values[row], strict=True)
                options = {token: value for token, value in likeliest if value > -np.inf} | wanted[row]
                own = [
                    _Move(log_prob + value, row, token, value) for token, value in options.items() if value > -np.inf
                ]
                keeping = [move.log_prob for move in own if self._before(row, move.token) is self._rows[row]]
                self.best_extensions[row] = max(keeping, default=-np.inf)
                moves += own
            kept = self._allocate(moves, beam)
            no_move = _Move(-np.inf, example * len(of_example), START, -np.inf)
            beams.append(kept + [no_move] * (beam - len(kept)))
        totals, parents, chosen, token_log_probs = np.array(beams).transpose(2, 0, 1)
        return Extensions(totals, parents.astype(np.int64), chosen.astype(np.int64), token_log_probs)

    def advance(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        self._rows = list(map(self._after, parents.tolist(), tokens.tolist()))
        self._position += 1

    def _allocate(self, moves: list[_Move], beam: int) -> list[_Move]:
        """Take the best move of each bank, from the furthest bank down, then the second best, and so on."""
        banks = defaultdict(list)
        for move in sorted(moves, reverse=True):
            if move.token in self._term_tokens:
                bank = self._after(move.parent, move.token).bank
            else:  # as most are, for which this is much quicker
                bank = self._before(move.parent, move.token).written
            banks[bank].append(move)
        turns = zip_longest(*(banks[bank] for bank in sorted(banks, reverse=True)))
        return sorted(list(filter(None, chain.from_iterable(turns)))[:beam], reverse=True)

    def _helpful(self, progress: _Progress, attended: int | None) -> dict[int, bool]:
        """Return the tokens that begin a missing term or go on with one, and whether this is its place."""
        begun = progress.begun
        helpful: dict[int, bool] = defaultdict(bool)
        for term in progress.missing:
            for ids in term.spellings:
                if 0 < len(begun) < len(ids) and ids[: len(begun)] == begun:
                    helpful[ids[len(begun)]] |= _is_in_place(term, (*progress.attended, attended))
                if not self._are_one_word(progress.last, ids[0]):
                    helpful[ids[0]] |= _is_in_place(term, (attended,))
        if progress.otherwise is not None:  # `cats` may be wanted beside `cat`
            for token, is_in_place in self._helpful(progress.otherwise, attended).items():
                if self._are_one_word(progress.last, token):
                    helpful[token] |= is_in_place
        return helpful

    def _before(self, row: int, token: int) -> _Progress:
        """Return how far a row has come, given its next token. A term that runs on into a longer word is none."""
        progress = self._rows[row]
        if progress.otherwise is not None and self._are_one_word(progress.last, token):
            return progress.otherwise
        return progress

    def _after(self, row: int, token: int) -> _Progress:
        progress = self._before(row, token)
        missing = progress.missing
        tokens = (*progress.begun, token)
        attended = (*progress.attended, self._attended[row])
        # If a term breaks off, another may have begun within it.
        starts = [start for start in range(1, len(tokens)) if not self._are_one_word(tokens[start - 1], tokens[start])]
        if progress.begun or not self._are_one_word(progress.last, token):
            starts.insert(0, 0)

        spellings = [ids for term in missing for ids in term.spellings]
        after = _Progress(missing, progress.written, (), token)
        for start in starts:
            begun = tokens[start:]
            if any(len(ids) > len(begun) and ids[: len(begun)] == begun for ids in spellings):
                after = _Progress(missing, progress.written, begun, token, attended[start:])
                break
        for start in starts:
            complete = [index for index, term in enumerate(missing) if tokens[start:] in term.spellings]
            if complete and len(tokens) - start >= len(after.begun):
                index = max(complete, key=lambda index: _is_in_place(missing[index], attended[start:]))
                rest = missing[:index] + missing[index + 1 :]
                return _Progress(rest, progress.written + missing[index].length, (), token, otherwise=after)
        return after

    def _are_one_word(self, first: int, second: int) -> bool:
        return first in self._edges.ends_in_letter and second in self._edges.continues_word

    def _is_in_last_word_of_term(self, progress: _Progress) -> bool:
        return progress.otherwise is not None and progress.last in self._edges.ends_in_letter


def _is_in_place(term: Term, attended: Sequence[int | None]) -> bool:
    """Return whether a term belongs where its tokens attended. If either is not known, it may stand anywhere."""
    return not term.positions or None in attended or not term.positions.isdisjoint(attended)
