"""The protocol through which the beam search sees one batch of a model, whatever runs it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from seqlens.core.constants import END, START

_MAX_PASSES = 10  # NumPy finds a maximum this many times over before a partition has ended
_MAX_SORTED = 512  # numbers, which take less time to sort than the calls for several maxima do
LAST_RESORT = 1e4  # in nats: the cost of a token that must be written although the model has ruled it out


class NextTokens:
    """The distribution of each hypothesis's next token. The search overwrites it.

    Args:
        log_probs: An array [hypotheses, vocabulary].
        source_positions: The position that each hypothesis attended to most, if the model has attention.
    """

    def __init__(self, log_probs: Any, source_positions: list[int] | None) -> None:
        self.log_probs = log_probs
        self.source_positions = source_positions

    def of_ending(self) -> np.ndarray:
        """Return each row's log-probability of the end token."""
        return self.log_probs[:, END]

    def at(self, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Return the log-probabilities of some pairs of a row and a token."""
        return self.log_probs[rows, tokens]

    def ban(self, rows: np.ndarray | slice, tokens: np.ndarray) -> None:
        """Rule out some pairs of a row and a token. The two broadcast, as indices do."""
        self.log_probs[rows, tokens] = -np.inf

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's highest log-probabilities and their tokens, both [hypotheses, count], in falling order."""
        remaining = self.log_probs
        rows = np.arange(len(remaining))
        if count == 1:
            tokens = remaining.argmax(axis=1)
            return remaining[rows, tokens][:, None], tokens[:, None]
        if remaining.size <= _MAX_SORTED:
            tokens = (-remaining).argsort(axis=1, kind="stable")[:, :count]
            return remaining[rows[:, None], tokens], tokens
        if count > _MAX_PASSES:
            tokens = np.argpartition(remaining, -count, axis=1)[:, -count:]
            order = np.argsort(-remaining[rows[:, None], tokens], axis=1, kind="stable")
            tokens = tokens[rows[:, None], order]
            return remaining[rows[:, None], tokens], tokens
        best_values = np.empty((len(rows), count), dtype=remaining.dtype)
        best_tokens = np.empty((len(rows), count), dtype=np.int64)
        for rank in range(count):
            best_tokens[:, rank] = best = remaining.argmax(axis=1)
            best_values[:, rank] = remaining[rows, best]
            remaining[rows, best] = -np.inf
        remaining[rows[:, None], best_tokens] = best_values
        return best_values, best_tokens


class Decoding(Protocol):
    """A model that has encoded a batch of sources. Each example has equally many hypotheses, in neighbouring rows."""

    def step(self, tokens: np.ndarray, position: int) -> NextTokens:
        """Read the last token of each hypothesis, which at position 0 is the start token, and predict the next."""

    def keep_hypotheses(self, rows: np.ndarray) -> None:
        """Go on from these rows of the last step, which may repeat."""

    def keep_examples(self, examples: np.ndarray) -> None:
        """Drop all examples but these. `keep_hypotheses` drops their rows."""


class Hypothesis(NamedTuple):
    """One finished output. The lists leave out the end token, but `log_prob` and `score` count it.

    Attributes:
        score: What outputs are ranked by: `log_prob` / length ** length_penalty.
        log_prob: The log-probability of the whole output.
        tokens: The token ids.
        token_log_probs: The log-probability of each token.
        source_positions: The source position that got the most attention at each token, if the model has attention.
        truncated: Whether the length limit forced the end token.
    """

    score: float
    log_prob: float
    tokens: list[int]
    token_log_probs: list[float]
    source_positions: list[int] | None
    truncated: bool


class Extensions(NamedTuple):
    """Each example's best ways to go on by one token, in falling order. All are [examples, beam]."""

    log_probs: np.ndarray  # of the whole extended hypothesis
    parents: np.ndarray  # the row that is extended
    tokens: np.ndarray
    token_log_probs: np.ndarray


class Link(NamedTuple):
    """The last token of each row of a beam, and the row of the beam before that it extends."""

    parents: list[int]
    tokens: list[int]
    token_log_probs: list[float]
    source_positions: list[int] | None  # by the parent's row


def follow(decoding: Decoding, outputs: Sequence[Sequence[int]], length_penalty: float) -> list[Hypothesis]:
    """Score one given output for each example, as the search would if it found that. They have no end token."""
    rows = np.arange(len(outputs))
    longest = max(map(len, outputs))
    padded = np.array([[START, *ids] + [END] * (longest + 1 - len(ids)) for ids in outputs])
    log_probs = []
    positions = []
    for position in range(longest + 1):
        next_tokens = decoding.step(padded[:, position].copy(), position)
        log_probs.append(next_tokens.at(rows, padded[:, position + 1]).clip(min=-LAST_RESORT).tolist())
        positions.append(next_tokens.source_positions)

    hypotheses = []
    for row, ids in enumerate(outputs):
        own = [step[row] for step in log_probs[: len(ids) + 1]]
        attended = None
        if positions[0] is not None:
            attended = [step[row] for step in positions[: len(ids)] if step]
        score = sum(own) / len(own) ** length_penalty
        hypotheses.append(Hypothesis(score, sum(own), list(ids), own[:-1], attended, truncated=False))
    return hypotheses
