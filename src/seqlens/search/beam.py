"""Batched beam search. A beam of one is greedy decoding.

At each step, every unfinished hypothesis can either end or be extended by a token. The good endings are put aside as
results, and the best extensions form the next beam. An example leaves the batch once none of them can win.

The bookkeeping is many operations on small arrays, so it uses NumPy, which is several times as quick at those.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import END, START
from seqlens.core.steppable import Step, Steppable, Tree, map_tree

_DROP_SHARE = 1 / 8  # dropping finished examples copies the context, so it waits until this share has finished
_MAX_PASSES = 10  # NumPy finds a maximum this many times over before `topk` has ended, on a CPU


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


class _Extensions(NamedTuple):
    """Each example's best ways to go on by one token, in falling order. All are [examples, beam]."""

    log_probs: np.ndarray  # of the whole extended hypothesis
    parents: np.ndarray  # the row that is extended
    tokens: np.ndarray
    token_log_probs: np.ndarray


class _Link(NamedTuple):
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


@torch.inference_mode()
def beam_search(
    model: Steppable,
    batch: Batch,
    limits: Int[Tensor, " batch"],
    *,
    beam: int = 1,
    nbest: int = 1,
    length_penalty: float = 0.0,
    banned: Sequence[int] = (),
    rivals: int = 0,
) -> list[list[Hypothesis]]:
    """Find the best outputs for each example of a batch.

    Args:
        model: Anything with `start` and `step`, such as a `Network` in evaluation mode. The search overwrites the
            log-probabilities that `step` returns.
        batch: The sources, on the model's device.
        limits: The most tokens that each example's output may have, without the end token, on the same device.
        beam: How many unfinished hypotheses are kept for each example.
        nbest: How many outputs are returned for each example, at most.
        length_penalty: Outputs are ranked by log p / length ** length_penalty, where the length counts the end token.
        banned: The ids of tokens that are never written.
        rivals: If this is above `nbest`, as many outputs are returned. The first `nbest` are the same as without it.

    Returns:
        For each example, its outputs from the best to the worst.
    """
    device = limits.device
    context, state = model.start(batch)
    kept = max(nbest, rivals)
    # Under a length penalty, a longer search could find a better output than the one that it would end with otherwise.
    deciding = nbest if length_penalty else kept
    examples = _Examples(limits.cpu().numpy(), kept)
    results: list[list[Hypothesis]] = [[] for _ in range(len(limits))]
    cannot_extend = torch.tensor([*banned, END], device=device)
    tokens = torch.full_like(limits, START)
    log_probs = np.zeros((len(limits), 1))  # of the unfinished hypotheses, [examples, hypotheses]
    links: list[_Link] = []

    for position in range(int(examples.limits.max()) + 1):
        step = model.step(context, state, tokens, position)
        ending_log_probs = log_probs + _to_host(step.log_probs[:, END]).reshape(log_probs.shape)
        extensions = _best_extensions(log_probs, step.log_probs.index_fill_(1, cannot_extend, -torch.inf), beam)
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
            for example, hypothesis in _finish(endings, among_best, links, has_attention=step.attention is not None):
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
            extensions = _Extensions(*(values[staying] for values in extensions))
            context = _select_rows(context, staying, device)

        # Go on with the best extensions.
        parents = extensions.parents.ravel()
        state = step.state
        if beam > 1 or len(parents) < len(log_probs):  # otherwise each row is its own parent
            state = _select_rows(state, parents, device)
        links.append(_link(extensions, step))
        tokens = torch.from_numpy(extensions.tokens.ravel()).to(device)
        log_probs = extensions.log_probs

    return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[:kept] for hypotheses in results]


def _best_extensions(log_probs: np.ndarray, next_log_probs: Float[Tensor, "rows vocabulary"], beam: int) -> _Extensions:
    """Choose each example's likeliest pairs of a hypothesis and a next token, from each hypothesis's best tokens."""
    examples, hypotheses = log_probs.shape
    count = min(beam, next_log_probs.shape[1])
    token_log_probs, tokens = _best_tokens(next_log_probs, count)
    if beam == 1:
        return _Extensions(log_probs + token_log_probs, np.arange(examples)[:, None], tokens, token_log_probs)

    totals = (log_probs.reshape(-1, 1) + token_log_probs).reshape(examples, hypotheses * count)
    best = np.argsort(-totals, axis=1, kind="stable")[:, :beam]
    best += np.arange(examples)[:, None] * (hypotheses * count)  # into the flattened arrays
    return _Extensions(totals.take(best), best // count, tokens.take(best), token_log_probs.take(best))


def _best_tokens(log_probs: Float[Tensor, "rows vocabulary"], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's highest log-probabilities and their tokens, both [rows, count]. It may overwrite them."""
    if not log_probs.is_cpu or count > _MAX_PASSES:
        values, tokens = log_probs.topk(count, dim=1)
        return _to_host(values), _to_host(tokens)
    remaining = log_probs.numpy()
    rows = np.arange(len(remaining))
    best_values = np.empty((len(rows), count), dtype=remaining.dtype)
    best_tokens = np.empty((len(rows), count), dtype=np.int64)
    for rank in range(count):
        best_tokens[:, rank] = best = remaining.argmax(axis=1)
        best_values[:, rank] = remaining[rows, best]
        remaining[rows, best] = -np.inf
    return best_values, best_tokens


def _are_good(ending_log_probs: np.ndarray, extensions: _Extensions, beam: int) -> np.ndarray:
    """Return which endings are among the `beam` best moves of their example."""
    if extensions.log_probs.shape[1] < beam:  # the beam has room for every move
        return np.ones_like(ending_log_probs, dtype=bool)
    if beam == 1:
        return ending_log_probs >= extensions.log_probs
    moves = np.sort(np.concatenate([ending_log_probs, extensions.log_probs], axis=1), axis=1)
    return ending_log_probs >= moves[:, -beam, None]


def _link(extensions: _Extensions, step: Step) -> _Link:
    source_positions = None
    if step.attention is not None:
        source_positions = step.attention.argmax(dim=1).tolist()
    columns = (extensions.parents, extensions.tokens, extensions.token_log_probs)
    parents, tokens, token_log_probs = (column.ravel().tolist() for column in columns)
    return _Link(parents, tokens, token_log_probs, source_positions)


def _finish(
    endings: _Endings, chosen: np.ndarray, links: list[_Link], has_attention: bool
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


def _to_host(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def _select_rows(tree: Tree, rows: np.ndarray, device: torch.device) -> Tree:
    indices = torch.from_numpy(rows).to(device)
    return map_tree(lambda tensor: tensor.index_select(0, indices), tree)
