"""Batched beam search. A beam of one is greedy decoding.

At each step, every unfinished hypothesis can either end or be extended by a token. The good endings are put aside as
results, and the best extensions form the next beam. An example leaves the batch once none of them can win.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import END, START
from seqlens.core.steppable import Step, Steppable, Tree, map_tree

_DROP_SHARE = 1 / 8  # dropping finished examples copies the context, so it waits until this share has finished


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


class _Beams(NamedTuple):
    """The unfinished hypotheses: the same number for each example, in neighbouring rows.

    Column 0 of each history belongs to the start token.
    """

    log_probs: Float[Tensor, " rows"]
    tokens: Int[Tensor, "rows time"]
    token_log_probs: Float[Tensor, "rows time"]
    source_positions: Int[Tensor, "rows time"]


class _Examples(NamedTuple):
    """The examples that are still in the batch."""

    indices: Int[Tensor, " examples"]  # in the batch as it was given
    limits: Int[Tensor, " examples"]
    best_scores: Float[Tensor, "examples nbest"]  # of the finished hypotheses, in falling order
    finished_counts: Int[Tensor, " examples"]
    done: Bool[Tensor, " examples"]


class _Extensions(NamedTuple):
    """Each example's best ways to go on by one token, in falling order."""

    log_probs: Float[Tensor, "examples beam"]  # of the whole extended hypothesis
    parents: Int[Tensor, "examples beam"]  # the row that is extended
    tokens: Int[Tensor, "examples beam"]


class _Endings(NamedTuple):
    """What each unfinished hypothesis would be if it ended at this step."""

    log_probs: Float[Tensor, "examples hypotheses"]
    scores: Float[Tensor, "examples hypotheses"]  # −∞ where it is not accepted
    accepted: Bool[Tensor, "examples hypotheses"]
    truncated: Bool[Tensor, "examples hypotheses"]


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

    Returns:
        For each example, its outputs from the best to the worst.
    """
    context, state = model.start(batch)
    beams = _initial_beams(len(limits), limits.device)
    examples = _initial_examples(limits, nbest)
    results: list[list[Hypothesis]] = [[] for _ in range(len(limits))]
    cannot_extend = torch.tensor([*banned, END], device=limits.device)

    for position in range(int(limits.max()) + 1):
        step = model.step(context, state, beams.tokens[:, -1], position)
        example_count = len(examples.indices)
        ending_log_probs = (beams.log_probs + step.log_probs[:, END]).view(example_count, -1)
        step.log_probs.index_fill_(1, cannot_extend, -torch.inf)
        extensions = _best_extensions(beams, step.log_probs, example_count, beam)

        # Put the good endings aside.
        at_limit = examples.limits == position
        length_factor = (position + 1) ** length_penalty
        endings = _judge_endings(ending_log_probs, extensions, at_limit, examples.done, beam, length_factor)
        best_scores = torch.cat([examples.best_scores, endings.scores], dim=1).topk(nbest, dim=1).values
        among_best = endings.accepted & (endings.scores >= best_scores[:, -1:])
        _record(results, examples, beams, endings, among_best, has_attention=step.attention is not None)

        # Log-probabilities only fall, which gives a sure bound. Under a length penalty that bound is loose, so a full
        # beam of finished hypotheses that the best unfinished one cannot match now also ends the search.
        finished_counts = examples.finished_counts + endings.accepted.sum(dim=1)
        score_to_beat = best_scores[:, -1]
        best_unfinished = extensions.log_probs[:, 0]
        cannot_win = best_unfinished / (examples.limits + 1) ** length_penalty <= score_to_beat
        is_behind = best_unfinished / length_factor <= score_to_beat
        done = examples.done | at_limit | cannot_win | (is_behind & (finished_counts >= beam))
        examples = _Examples(examples.indices, examples.limits, best_scores, finished_counts, done)

        done_count = int(done.sum())
        if done_count == example_count:
            break
        if done_count >= _DROP_SHARE * example_count:
            staying = (~done).nonzero()[:, 0]
            examples, context, extensions = _select_rows((examples, context, extensions), staying)

        # Go on with the best extensions.
        parents = extensions.parents.flatten()
        state = step.state
        if beam > 1 or len(parents) < example_count:  # otherwise each row is its own parent
            state = _select_rows(state, parents)
        beams = _extend(beams, step, parents, extensions)

    return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[:nbest] for hypotheses in results]


def _initial_beams(batch_size: int, device: torch.device) -> _Beams:
    """Start each example with one hypothesis, which holds only the start token."""
    tokens = torch.full((batch_size, 1), START, device=device)
    return _Beams(
        log_probs=torch.zeros(batch_size, device=device),
        tokens=tokens,
        token_log_probs=torch.zeros(batch_size, 1, device=device),
        source_positions=torch.zeros_like(tokens),
    )


def _initial_examples(limits: Tensor, nbest: int) -> _Examples:
    return _Examples(
        indices=torch.arange(len(limits), device=limits.device),
        limits=limits,
        best_scores=torch.full((len(limits), nbest), -torch.inf, device=limits.device),
        finished_counts=torch.zeros_like(limits),
        done=torch.zeros_like(limits, dtype=torch.bool),
    )


def _best_extensions(
    beams: _Beams, token_log_probs: Float[Tensor, "rows vocabulary"], example_count: int, beam: int
) -> _Extensions:
    """Choose each example's likeliest pairs of a hypothesis and a next token."""
    rows, vocabulary_size = token_log_probs.shape
    candidates = (beams.log_probs[:, None] + token_log_probs).view(example_count, -1)
    if beam == 1:
        log_probs, choices = candidates.max(dim=1, keepdim=True)
    else:
        log_probs, choices = candidates.topk(min(beam, candidates.shape[1]), dim=1)
    first_rows = torch.arange(0, rows, rows // example_count, device=candidates.device)
    parents = first_rows[:, None] + choices // vocabulary_size
    return _Extensions(log_probs, parents, tokens=choices % vocabulary_size)


def _judge_endings(
    log_probs: Tensor, extensions: _Extensions, at_limit: Tensor, done: Tensor, beam: int, length_factor: float
) -> _Endings:
    """Accept an ending if it is among the `beam` best moves of its example, or if there is no room to go on.

    `log_probs` are those of the endings, [examples, hypotheses]. `at_limit` and `done` are [examples].
    """
    extension_count = extensions.log_probs.shape[1]
    if extension_count < beam:  # the beam has room for every move
        is_good = torch.ones_like(log_probs, dtype=torch.bool)
    else:
        best_moves = torch.cat([log_probs, extensions.log_probs], dim=1).topk(beam, dim=1).values
        is_good = log_probs >= best_moves[:, -1:]
    at_limit = at_limit[:, None]
    accepted = (is_good | at_limit) & (log_probs > -torch.inf) & ~done[:, None]
    scores = (log_probs / length_factor).masked_fill_(~accepted, -torch.inf)
    truncated = at_limit & (log_probs < extensions.log_probs[:, :1])
    return _Endings(log_probs, scores, accepted, truncated)


def _record(
    results: list[list[Hypothesis]],
    examples: _Examples,
    beams: _Beams,
    endings: _Endings,
    kept: Bool[Tensor, "examples hypotheses"],
    has_attention: bool,
) -> None:
    """Add the endings that are kept to their examples' results."""
    rows = kept.flatten().nonzero()[:, 0]
    if len(rows) == 0:
        return
    # Each column is fetched in one go, since reading single numbers from a tensor is slow.
    indices = examples.indices[rows // kept.shape[1]].tolist()
    scores = endings.scores.flatten()[rows].tolist()
    log_probs = endings.log_probs.flatten()[rows].tolist()
    truncated = endings.truncated.flatten()[rows].tolist()
    tokens = beams.tokens[rows, 1:].tolist()
    token_log_probs = beams.token_log_probs[rows, 1:].tolist()
    source_positions = beams.source_positions[rows, 1:].tolist() if has_attention else [None] * len(rows)

    hypotheses = map(Hypothesis, scores, log_probs, tokens, token_log_probs, source_positions, truncated)
    for index, hypothesis in zip(indices, hypotheses, strict=True):
        results[index].append(hypothesis)


def _extend(beams: _Beams, step: Step, parents: Tensor, extensions: _Extensions) -> _Beams:
    """Return the next beams, in which each row is the row of its parent with one more token."""
    tokens = extensions.tokens.flatten()
    source_positions = tokens  # a placeholder, which `_record` leaves out
    if step.attention is not None:
        source_positions = step.attention.argmax(dim=1)[parents]
    return _Beams(
        log_probs=extensions.log_probs.flatten(),
        tokens=_append(beams.tokens[parents], tokens),
        token_log_probs=_append(beams.token_log_probs[parents], step.log_probs[parents, tokens]),
        source_positions=_append(beams.source_positions[parents], source_positions),
    )


def _append(history: Tensor, column: Tensor) -> Tensor:
    return torch.cat([history, column[:, None]], dim=1)


def _select_rows(tree: Tree, rows: Int[Tensor, " rows"]) -> Tree:
    return map_tree(lambda tensor: tensor.index_select(0, rows), tree)
