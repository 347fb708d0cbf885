"""The finished hypotheses of a beam search, and the rule for when an example is done."""

from collections.abc import Sequence
from typing import final

import numpy as np

from seqlens.search.decoding import Hypothesis, Link


@final
class Endings:
    """Collects the good endings of a search. The arguments are those of `beam_search`, which fills `links`."""

    def __init__(
        self, limits: Sequence[int], beam: int, nbest: int, rivals: int, length_penalty: float, links: list[Link]
    ) -> None:
        self._beam = beam
        self._kept = max(nbest, rivals)
        # Under a length penalty, a longer search could find a better output than the one that it would end with.
        self._deciding = nbest if length_penalty else self._kept
        self._length_penalty = length_penalty
        self._links = links
        self._found: list[list[Hypothesis]] = [[] for _ in limits]
        self._first_limit = min(limits)
        self._has_any = False

        # Of each example that is still in the batch:
        self._indices = np.arange(len(limits))  # in the batch as it was given
        self._limits = np.array(limits)
        self._best_scores = np.full((len(limits), self._kept), -np.inf)  # in rising order
        self._counts = np.zeros(len(limits), dtype=np.int64)
        self._done = np.zeros(len(limits), dtype=bool)

    def put_aside(
        self,
        position: int,
        endings: np.ndarray,
        extensions: np.ndarray,
        has_attention: bool,
        own_best: np.ndarray | None = None,
    ) -> int:
        """Keep the good endings of a step, and return how many examples of the batch are done.

        Args:
            position: The number of tokens that each hypothesis has.
            endings: The log-probability of each hypothesis if it ended now, [examples, hypotheses].
            extensions: Those of the next beam, [examples, beam], in falling order.
            has_attention: Whether the links have source positions.
            own_best: That of each hypothesis's best extension. An ending that beats it is then good too, since
                hypotheses that still lack their terms are likelier and would crowd it out.
        """
        is_good = self._are_good(endings, extensions)
        if own_best is not None:
            is_good = is_good | (endings >= own_best)
        if not self._has_any and position < self._first_limit and not np.count_nonzero(is_good):
            return 0
        self._has_any = True

        best_unfinished = extensions[:, 0]
        at_limit = self._limits == position
        length_factor = (position + 1) ** self._length_penalty
        accepted = (is_good | at_limit[:, None]) & ~self._done[:, None] & (endings > -np.inf)
        if np.count_nonzero(accepted):
            truncated = at_limit[:, None] & (endings < best_unfinished[:, None])
            scores = endings / length_factor
            self._finish(self._add_scores(scores, accepted), scores, endings, truncated, has_attention)

        # Log-probabilities only fall, which gives a sure bound. Under a length penalty that bound is loose, so a full
        # beam of finished hypotheses that the best unfinished one cannot match now also ends the search.
        cannot_win = best_unfinished / (self._limits + 1) ** self._length_penalty <= self._best_scores[:, 0]
        is_behind = best_unfinished / length_factor <= self._best_scores[:, -self._deciding]
        self._done |= at_limit | cannot_win | (is_behind & (self._counts >= self._beam))
        return int(np.count_nonzero(self._done))

    def drop_done(self) -> np.ndarray:
        """Forget the examples that are done, and return the places that the others had in the batch."""
        staying = np.flatnonzero(~self._done)
        self._indices = self._indices[staying]
        self._limits = self._limits[staying]
        self._best_scores = self._best_scores[staying]
        self._counts = self._counts[staying]
        self._done = self._done[staying]
        return staying

    def results(self) -> list[list[Hypothesis]]:
        return [sorted(found, key=lambda hypothesis: -hypothesis.score)[: self._kept] for found in self._found]

    def _are_good(self, endings: np.ndarray, extensions: np.ndarray) -> np.ndarray:
        """Return which endings are among the `beam` best moves of their example."""
        if extensions.shape[1] < self._beam:  # the beam has room for every move
            return np.ones_like(endings, dtype=bool)
        beats_an_extension = endings >= extensions[:, -1:]
        if self._beam == 1 or not np.count_nonzero(beats_an_extension):
            return beats_an_extension
        moves = np.concatenate([endings, extensions], axis=1)
        moves.sort(axis=1)
        return endings >= moves[:, -self._beam, None]

    def _add_scores(self, scores: np.ndarray, accepted: np.ndarray) -> np.ndarray:
        """Count the accepted endings in, and return which of them are among their example's best so far."""
        all_scores = np.concatenate([self._best_scores, np.where(accepted, scores, -np.inf)], axis=1)
        all_scores.sort(axis=1)
        self._best_scores = all_scores[:, -self._kept :]
        self._counts += accepted.sum(axis=1)
        return accepted & (scores >= self._best_scores[:, :1])

    def _finish(
        self, chosen: np.ndarray, scores: np.ndarray, log_probs: np.ndarray, truncated: np.ndarray, has_attention: bool
    ) -> None:
        """Make a hypothesis of each chosen ending, by following its links back to the start."""
        (rows,) = chosen.ravel().nonzero()
        columns = (
            rows,
            self._indices[rows // chosen.shape[1]],
            scores.take(rows),
            log_probs.take(rows),
            truncated.take(rows),
        )
        for last_row, example, score, log_prob, is_truncated in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            tokens = []
            token_log_probs = []
            positions = []
            row = last_row
            for parents, step_tokens, step_log_probs, step_positions in reversed(self._links):
                tokens.append(step_tokens[row])
                token_log_probs.append(step_log_probs[row])
                row = parents[row]
                if step_positions is not None:
                    positions.append(step_positions[row])
            source_positions = positions[::-1] if has_attention else None
            hypothesis = Hypothesis(
                score, log_prob, tokens[::-1], token_log_probs[::-1], source_positions, is_truncated
            )
            self._found[example].append(hypothesis)
