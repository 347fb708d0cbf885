"""How much of a head's score each term accounts for (equation 14), in the paper's form and in a corrected one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.decomposition.components import COMPONENTS
from seqlens.analysis.decomposition.terms import BIAS, GROUPS, TERMS, Fits, bias_of, key_mean, pieces
from seqlens.analysis.layers import FOLDS, Layer
from seqlens.analysis.stats import StepAverage, interval

TOP_KEYS = 5
_LEAST_SIZE = 1e-30
_LEAST_LEAD = 1e-6  # for each query; any less is rounding

Shares = dict[str, dict[str, float]]  # query component → key component → fraction


@dataclass(frozen=True)
class TermMeasures:
    """What the terms say about one head. None where nothing could be measured."""

    shares: Shares | None = None
    bias_share: float | None = None
    groups: dict[str, float] | None = None
    paper_shares: Shares | None = None
    intervals: dict[str, Any] | None = None  # the four above, with [low, high] in place of each fraction
    max_error: float | None = None
    # How often the top key stays the top key when only these terms are kept.
    agreement: dict[str, float] | None = None
    # What each group gives of the lead that the attended keys have over the average key. Sums to one, and has signs.
    lead: dict[str, float] | None = None


class TermSums:
    """The running sums of one layer with a bilinear score."""

    def __init__(self, heads: int, pooled: Fits, others: Sequence[Fits] | None) -> None:
        """`pooled` was fitted on all examples, and `others[fold]` on those outside that fold."""
        self._pooled, self._others = pooled, others
        self._shares, self._paper_shares = StepAverage(heads, len(TERMS)), StepAverage(heads, BIAS)
        self._max_error: Tensor | None = None
        self._agreeing = torch.zeros(2, heads, dtype=torch.float64)
        self._queries = torch.zeros(heads, dtype=torch.float64)
        self._leads = torch.zeros(3, heads, dtype=torch.float64)  # of position, of the tokens as well, and of all terms

    def add(self, layer: Layer) -> None:
        for fold in FOLDS:
            for rows, steps in pieces((layer.folds == fold).nonzero()[:, 0], layer.attention.scores.shape):
                self._add_piece(layer, rows, steps, None if self._others is None else self._others[fold])

    def _add_piece(self, layer: Layer, rows: Int[Tensor, " batch"], steps: slice, other: Fits | None) -> None:
        def cut(tensor: Tensor) -> Tensor:
            return tensor[:, :, steps][rows]

        visible, whole_bias = cut(layer.visible), bias_of(layer)
        bias = None if whole_bias is None else torch.where(visible, cut(whole_bias), 0)
        hidden, weights = torch.where(visible, 0, -torch.inf), cut(layer.weights)
        all_scores = torch.where(visible, cut(layer.attention.scores), 0)
        scores, top = (all_scores + hidden).topk(min(TOP_KEYS, hidden.shape[3]))
        has_choice = (visible.sum(-1) > 1).expand(top.shape[:3])
        counted = (scores > -torch.inf) & has_choice[..., None]
        top_of_terms = top[:, :, None, None].expand(-1, -1, 3, 3, -1, -1)

        terms = self._pooled.terms(layer, rows, steps)
        paper_shares = _shares(terms.gather(-1, top_of_terms).flatten(2, 3), counted)
        self._paper_shares.add(*paper_shares, layer.indices[rows], steps.start)
        if layer.attention.softmax:
            self._check((terms.sum(2).sum(2) + (hidden if bias is None else hidden + bias)).softmax(-1), weights)
        if other is None:
            return

        terms = other.terms(layer, rows, steps)
        at_top = terms.gather(-1, top_of_terms)
        bias_at_top = torch.zeros_like(scores) if bias is None else bias.gather(-1, top)
        if layer.attention.softmax:
            at_top -= key_mean(terms, visible[:, :, None, None])
            bias_at_top -= 0 if bias is None else key_mean(bias, visible)
        shares = _shares(torch.cat([at_top.flatten(2, 3), bias_at_top[:, :, None]], dim=2), counted)
        self._shares.add(*shares, layer.indices[rows], steps.start)

        position = terms[:, :, 0, 0] if bias is None else terms[:, :, 0, 0] + bias
        with_tokens = position + terms[:, :, 0, 1] + terms[:, :, 1, 0] + terms[:, :, 1, 1]
        self._queries += has_choice.sum((0, 2))
        for agreeing, kept in zip(self._agreeing, (position, with_tokens), strict=True):
            agreeing += (((kept + hidden).max(-1).indices == top[..., 0]) & has_choice).sum((0, 2))

        # Among the example's own tokens, so that a head that often rests is judged by what it does when it works.
        own = visible & layer.key_tokens.ordinary[rows, None, None]
        own &= ~layer.query_tokens.prefix[rows, None, steps, None]
        preference = (weights - key_mean(weights, own)) * own
        self._leads += torch.stack([(kept * preference).sum((0, 2, 3)) for kept in (position, with_tokens, all_scores)])

    def _check(self, rebuilt: Tensor, weights: Tensor) -> None:
        # A query has no weights if it is padding, or if all of them lie on the padding of a sound.
        error = torch.where(weights.sum(-1) > 1 / 2, (rebuilt - weights).abs().amax(-1), 0).amax((0, 2))
        self._max_error = error if self._max_error is None else self._max_error.maximum(error)

    def of_head(self, head: int) -> TermMeasures:
        fields: dict[str, Any] = {}
        intervals: dict[str, Any] = {}
        for average, named in ((self._shares, _named), (self._paper_shares, _named_as_in_paper)):
            if (found := average.of_head(head)) is not None:
                mean, resampled = (_with_groups(shares) for shares in found)
                fields |= named(mean.tolist())
                intervals |= named(interval(resampled).tolist())
        if "shares" in fields:
            agreeing = (self._agreeing[:, head] / self._queries[head]).tolist()
            fields["agreement"] = dict(zip(("position", "position_and_tokens"), agreeing, strict=True))
            if (leads := self._leads[:, head])[-1] > _LEAST_LEAD * self._queries[head]:
                fields["lead"] = dict(
                    zip(GROUPS, (leads.diff(prepend=leads[:1] * 0) / leads[-1]).tolist(), strict=True)
                )
        max_error = None if self._max_error is None else float(self._max_error[head])
        return TermMeasures(**fields, intervals=intervals or None, max_error=max_error)


def _shares(
    terms: Float[Tensor, "batch head term query top"], counted: Bool[Tensor, "batch head query top"]
) -> tuple[Float[Tensor, "batch head term query"], Bool[Tensor, "batch head query"]]:
    """Equation 14, averaged over each query's top keys, and whether the query has any."""
    sizes = terms.abs_()
    total = sizes.sum(2)
    counted = counted & (total > _LEAST_SIZE)
    keys = counted.sum(-1, keepdim=True)
    return sizes.mul_(torch.where(counted, 1 / (total * keys), 0)[:, :, None]).sum(-1), keys[..., 0] > 0


def _with_groups(shares: Tensor) -> Tensor:
    shares = torch.nn.functional.pad(shares.double(), (0, len(TERMS) - shares.shape[-1]))
    return torch.cat([shares, *(shares[..., terms].sum(-1, keepdim=True) for terms in GROUPS.values())], dim=-1)


def _named(values: list[Any]) -> dict[str, Any]:
    groups = dict(zip(GROUPS, values[len(TERMS) :], strict=True))
    return {"shares": _table(values), "bias_share": values[BIAS], "groups": groups}


def _named_as_in_paper(values: list[Any]) -> dict[str, Any]:
    return {"paper_shares": _table(values)}


def _table(values: list[Any]) -> dict[str, dict[str, Any]]:
    return {query: dict(zip(COMPONENTS, values[3 * row :], strict=False)) for row, query in enumerate(COMPONENTS)}
