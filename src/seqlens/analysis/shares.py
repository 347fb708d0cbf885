"""How much of a head's score each term accounts for (equation 14), in the paper's form and in a corrected one."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.components import COMPONENTS, Fit
from seqlens.analysis.growing import added
from seqlens.analysis.sites import Layer
from seqlens.analysis.terms import centred, head_components, nine_terms

TOP_KEYS = 5
_CELLS_AT_ONCE = 200_000  # scores in one piece of work, each of which becomes ten terms
_BIAS = 9
_POSITION_TERMS = [0, _BIAS]
_POSITION_AND_TOKEN_TERMS = [0, 1, 3, 4, _BIAS]

Shares = dict[str, dict[str, float]]  # query component → key component → fraction


@dataclass(frozen=True)
class Fits:
    queries: Fit
    keys: Fit

    def terms(self, layer: Layer, rows: Int[Tensor, " batch"]) -> Float[Tensor, "batch head 9 query key"]:
        return nine_terms(
            head_components(self.queries, layer.attention.queries[rows], layer.query_tokens.ids[rows]),
            head_components(self.keys, layer.attention.keys[rows], layer.key_tokens.ids[rows]),
        )


@dataclass(frozen=True)
class TermMeasures:
    """What the terms say about one head. None where nothing could be measured."""

    shares: Shares | None = None
    bias_share: float | None = None
    paper_shares: Shares | None = None
    max_error: float | None = None
    # How often the top key stays the top key when only these terms are kept.
    agreement: dict[str, float] | None = None


class _StepAverage:
    """Equation 14, averaged over a query's top keys, then within each step, then equally over steps."""

    def __init__(self) -> None:
        self._sums: Tensor | None = None
        self._counts: Tensor | None = None

    def add(
        self, terms: Float[Tensor, "batch head term query top"], counted: Bool[Tensor, "batch head query top"]
    ) -> None:
        sizes = terms.abs()
        total = sizes.sum(2, keepdim=True)
        counted = counted[:, :, None] & (total > 0)
        keys = counted.sum(-1)
        of_query = torch.where(counted, sizes / total, 0).sum(-1) / keys.clamp(min=1)
        self._sums = added(self._sums, of_query.sum(0))
        self._counts = added(self._counts, (keys > 0).sum(0))

    def of_head(self, head: int) -> list[float] | None:
        if self._sums is None or self._counts is None or not (steps := self._counts[head, 0] > 0).any():
            return None
        return (self._sums[head] / self._counts[head])[:, steps].mean(1).tolist()


class TermSums:
    """The running sums of one layer with a bilinear score."""

    def __init__(self, heads: int) -> None:
        self._shares, self._paper_shares = _StepAverage(), _StepAverage()
        self._max_error: Tensor | None = None
        self._agreeing = torch.zeros(2, heads)
        self._queries = torch.zeros(heads)

    def add(self, layer: Layer, rows: Int[Tensor, " batch"], pooled: Fits, other: Fits | None) -> None:
        """`pooled` was fitted on all examples, and `other` on examples that are none of these rows."""
        if len(rows):
            for piece in rows.split(max(1, _CELLS_AT_ONCE // layer.attention.scores[0].numel())):
                self._add_piece(layer, piece, pooled, other)

    def _add_piece(self, layer: Layer, rows: Int[Tensor, " batch"], pooled: Fits, other: Fits | None) -> None:
        attention, visible = layer.attention, layer.visible[rows]
        scores = attention.scores[rows].float().masked_fill(~visible, -torch.inf)
        bias = scores.new_zeros(()) if attention.bias is None else attention.bias.float()
        bias = torch.where(visible, bias.expand(attention.scores.shape)[rows], 0)
        top = scores.topk(min(TOP_KEYS, scores.shape[-1])).indices
        has_choice = visible.sum(-1) > 1
        counted = visible.gather(-1, top) & has_choice[..., None]

        def at_top(terms: Tensor) -> Tensor:
            return terms.gather(-1, top[:, :, None].expand(-1, -1, terms.shape[2], -1, -1))

        terms = pooled.terms(layer, rows)
        self._paper_shares.add(at_top(terms), counted)
        if attention.softmax:
            rebuilt = (terms.sum(2) + bias).masked_fill(~visible, -torch.inf).softmax(-1)
            error = torch.where(visible, rebuilt - layer.weights[rows], 0).abs().amax((0, 2, 3))
            self._max_error = error if self._max_error is None else self._max_error.maximum(error)
        if other is None:
            return

        terms = torch.cat([other.terms(layer, rows), bias[:, :, None]], dim=2)
        self._shares.add(at_top(centred(terms, visible) if attention.softmax else terms), counted)
        self._queries += has_choice.sum((0, 2))
        for agreeing, kept in zip(self._agreeing, (_POSITION_TERMS, _POSITION_AND_TOKEN_TERMS), strict=True):
            choice = terms[:, :, kept].sum(2).masked_fill(~visible, -torch.inf).argmax(-1)
            agreeing += ((choice == top[..., 0]) & has_choice).sum((0, 2))

    def of_head(self, head: int) -> TermMeasures:
        shares, paper_shares = self._shares.of_head(head), self._paper_shares.of_head(head)
        position, position_and_tokens = (self._agreeing[:, head].double() / self._queries[head].clamp(min=1)).tolist()
        return TermMeasures(
            shares=None if shares is None else _table(shares),
            bias_share=None if shares is None else shares[_BIAS],
            paper_shares=None if paper_shares is None else _table(paper_shares),
            max_error=None if self._max_error is None else float(self._max_error[head]),
            agreement=None if shares is None else {"position": position, "position_and_tokens": position_and_tokens},
        )


def _table(fractions: list[float]) -> Shares:
    return {
        query: {key: fractions[3 * row + column] for column, key in enumerate(COMPONENTS)}
        for row, query in enumerate(COMPONENTS)
    }
