"""Batched beam search. A beam of one is greedy decoding."""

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
    """The lists leave out the end token; `log_prob` and `score` count it."""

    score: float
    log_prob: float
    tokens: list[int]
    token_log_probs: list[float]
    source_positions: list[int] | None
    truncated: bool  # the length limit forced the end token


class _Paths(NamedTuple):
    """The unfinished hypotheses: the same number for each example, in neighbouring rows."""

    totals: Float[Tensor, " rows"]
    tokens: Int[Tensor, "rows time"]  # from the start token on
    log_probs: Float[Tensor, "rows time"]
    positions: Int[Tensor, "rows time"]


class _Examples(NamedTuple):
    """The examples that are still in the batch."""

    indices: Int[Tensor, " examples"]
    limits: Int[Tensor, " examples"]
    best: Float[Tensor, "examples nbest"]  # scores of finished hypotheses, in falling order
    finished: Int[Tensor, " examples"]
    done: Bool[Tensor, " examples"]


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
    """Up to `nbest` outputs for each example, of at most `limits` tokens, ranked by log p / length^penalty."""
    size, device = len(limits), limits.device
    context, state = model.start(batch)
    first = torch.full((size, 1), START, device=device)
    paths = _Paths(torch.zeros(size, device=device), first, torch.zeros(size, 1, device=device), first)
    none_yet = torch.zeros_like(limits)
    examples = _Examples(
        torch.arange(size, device=device),
        limits,
        torch.full((size, nbest), -torch.inf, device=device),
        none_yet,
        none_yet > 0,
    )
    found: list[list[Hypothesis]] = [[] for _ in range(size)]
    not_continuing = torch.tensor([*banned, END], device=device)

    for position in range(int(limits.max()) + 1):
        step = model.step(context, state, paths.tokens[:, -1], position)
        count = len(examples.indices)
        ending = (paths.totals + step.log_probs[:, END]).view(count, -1)
        totals, parents, tokens = _best_extensions(
            paths, step.log_probs.index_fill_(1, not_continuing, -torch.inf), count, beam
        )

        # An ending counts if it is among the `beam` best moves of its example, or if there is no room to go on.
        at_limit = examples.limits == position
        chosen = ending >= torch.cat([ending, totals], dim=1).topk(totals.shape[1], dim=1).values[:, -1:]
        chosen |= totals.shape[1] < beam
        ends = (chosen | at_limit[:, None]) & (ending > -torch.inf) & ~examples.done[:, None]
        penalty = (position + 1) ** length_penalty
        scores = (ending / penalty).masked_fill_(~ends, -torch.inf)
        best = torch.cat([examples.best, scores], dim=1).topk(nbest, dim=1).values
        cut_off = at_limit[:, None] & (ending < totals[:, :1])
        _record(found, examples, paths, step, ends & (scores >= best[:, -1:]), scores, ending, cut_off)

        # Log-probabilities only fall, which gives a sure bound. Under a length penalty that bound is loose, so a full
        # beam of finished hypotheses that the best unfinished one cannot match now also ends the search.
        finished, worst, hope = examples.finished + ends.sum(dim=1), best[:, -1], totals[:, 0]
        beaten = hope / (examples.limits + 1) ** length_penalty <= worst
        done = examples.done | at_limit | beaten | ((finished >= beam) & (hope / penalty <= worst))
        examples = examples._replace(best=best, finished=finished, done=done)

        leaving = int(done.sum())
        if leaving == count:
            break
        if leaving >= _DROP_SHARE * count:
            examples, context, totals, parents, tokens = _select(
                (examples, context, totals, parents, tokens), (~done).nonzero()[:, 0]
            )
        rows = parents.flatten()
        state = step.state if beam == 1 and len(rows) == count else _select(step.state, rows)
        paths = _extend(paths, step, rows, tokens.flatten(), totals.flatten())
    return [sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[:nbest] for hypotheses in found]


def _select(tree: Tree, rows: Int[Tensor, " rows"]) -> Tree:
    return map_tree(lambda tensor: tensor.index_select(0, rows), tree)


def _best_extensions(
    paths: _Paths, log_probs: Float[Tensor, "rows vocabulary"], examples: int, beam: int
) -> tuple[Float[Tensor, "examples beam"], Int[Tensor, "examples beam"], Int[Tensor, "examples beam"]]:
    """For each example, its best continuations: their totals, the rows that they continue, and their tokens."""
    rows, size = log_probs.shape
    totals = (paths.totals[:, None] + log_probs).view(examples, -1)
    totals, choices = totals.max(dim=1, keepdim=True) if beam == 1 else totals.topk(min(beam, totals.shape[1]), dim=1)
    first_rows = torch.arange(0, rows, rows // examples, device=totals.device)
    return totals, first_rows[:, None] + choices // size, choices % size


def _extend(paths: _Paths, step: Step, rows: Tensor, tokens: Tensor, totals: Tensor) -> _Paths:
    positions = tokens if step.attention is None else step.attention.argmax(dim=1)[rows]
    latest = (tokens, step.log_probs[rows, tokens], positions)
    return _Paths(
        totals, *(torch.cat([past[rows], new[:, None]], dim=1) for past, new in zip(paths[1:], latest, strict=True))
    )


def _record(
    found: list[list[Hypothesis]],
    examples: _Examples,
    paths: _Paths,
    step: Step,
    kept: Bool[Tensor, "examples width"],
    scores: Float[Tensor, "examples width"],
    totals: Float[Tensor, "examples width"],
    cut_off: Bool[Tensor, "examples width"],
) -> None:
    rows = kept.flatten().nonzero()[:, 0]
    if not len(rows):
        return
    columns = [
        examples.indices[rows // kept.shape[1]],
        *(values.flatten()[rows] for values in (scores, totals, cut_off)),
    ]
    columns += [history[rows, 1:] for history in paths[1:]]
    for index, score, total, truncated, tokens, log_probs, positions in zip(
        *(c.tolist() for c in columns), strict=True
    ):
        where = None if step.attention is None else positions
        found[index].append(Hypothesis(score, total, tokens, log_probs, where, truncated))
