"""How much of a head's score each of its terms accounts for.

The share of term i at one query and key is |term_i| / Σ_j |term_j| (Aitken et al. 2021, equation 14). It is averaged
over each query's `TOP_KEYS` highest-scoring keys, then over the examples at each step, then equally over the steps.

Shares come in two forms. `paper_shares` follow the paper: the components are fitted on the measured examples, position
counts from the start, and a position bias is left out. So they change when a constant is added to every key, although
no weight does, and a token that occurs once has no delta. `shares` correct this: under a softmax each term is first
centred over the keys, each fold is measured with components from the other, position counts in the head's own scheme,
and the bias is a tenth term.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.decomposition.components import COMPONENTS, INPUT, TEMPORAL
from seqlens.analysis.decomposition.terms import BIAS, GROUPS, PRODUCT_TERMS, TERMS, LayerFit, mean_over_keys
from seqlens.analysis.layers import FOLDS, AttentionLayer
from seqlens.analysis.stats import StepAverage, confidence_interval

TOP_KEYS = 5
_MIN_TOTAL_MAGNITUDE = 1e-30  # of the terms of one score; below it there is nothing to share out
_MIN_LEAD_PER_QUERY = 1e-6  # any less is rounding
_SCORES_PER_CHUNK = 100_000  # so that the terms of a chunk stay in the processor's cache
_MIN_QUERIES_PER_CHUNK = 64

Shares = dict[str, dict[str, float]]  # query component → key component → fraction


@dataclass(frozen=True)
class TermMeasures:
    """What the terms of its score say about one head. A field is None where it could not be measured.

    Attributes:
        shares: The corrected share of each of the nine terms.
        bias_share: The corrected share of the position bias. With `shares` it sums to one.
        groups: `shares` and `bias_share`, summed into position, tokens and context.
        paper_shares: The nine shares as the paper defines them.
        intervals: The four fields above, with the 95% bootstrap interval [low, high] in place of each fraction.
        max_error: The largest gap between the model's weights and those rebuilt from the terms.
        agreement: How often the top key stays the top key when only the position terms are kept, and when the position
            and token terms are.
        lead: Each group's part of the lead, Σ (weight − mean weight) × score, which is how far the attended keys score
            above the average key. The parts sum to one. A group that works against the others has a negative part.
    """

    shares: Shares | None = None
    bias_share: float | None = None
    groups: dict[str, float] | None = None
    paper_shares: Shares | None = None
    intervals: dict[str, Any] | None = None
    max_error: float | None = None
    agreement: dict[str, float] | None = None
    lead: dict[str, float] | None = None


class _Chunk:
    """Some rows and query steps of a layer's batch, with the highest-scoring keys of each query."""

    def __init__(self, layer: AttentionLayer, rows: Int[Tensor, " batch"], steps: slice) -> None:
        self.layer = layer
        self.rows = rows
        self.steps = steps
        self.example_indices = layer.example_indices[rows]

        # These are [batch, head, query, key], or broadcast to it.
        self.visible = self._select(layer.visible)
        self.additive_mask = torch.where(self.visible, 0, -torch.inf)
        self.weights = self._select(layer.weights)
        self.scores = torch.where(self.visible, self._select(layer.attention.scores), 0)
        self.bias: Tensor | None = None
        if layer.bias is not None:
            self.bias = torch.where(self.visible, self._select(layer.bias), 0)

        # These are [batch, head, query, top]. A query with a single key has no choice, and is not counted.
        num_top = min(TOP_KEYS, self.visible.shape[3])
        top_scores, self.top_keys = (self.scores + self.additive_mask).topk(num_top)
        self.has_choice = (self.visible.sum(-1) > 1).expand(self.top_keys.shape[:3])
        self.top_mask = (top_scores > -torch.inf) & self.has_choice[..., None]

    def terms(self, fit: LayerFit) -> Float[Tensor, "batch head 3 3 query key"]:
        return fit.terms(self.layer, self.rows, self.steps)

    def at_top_keys(
        self, terms: Float[Tensor, "batch head 3 3 query key"]
    ) -> Float[Tensor, "batch head 3 3 query top"]:
        return terms.gather(-1, self.top_keys[:, :, None, None].expand(-1, -1, 3, 3, -1, -1))

    def _select(self, tensor: Tensor) -> Tensor:
        return tensor[:, :, self.steps][self.rows]


class TermSums:
    """The running sums behind the `TermMeasures` of one layer with a bilinear score.

    Args:
        num_heads: The number of heads in the layer.
        pooled_fit: Components fitted on all examples, for the paper's shares.
        held_out_fits: For each fold, components fitted on the examples outside it. If a fold is empty this is None,
            and only the paper's shares are measured.
    """

    def __init__(self, num_heads: int, pooled_fit: LayerFit, held_out_fits: Sequence[LayerFit] | None) -> None:
        self._pooled_fit = pooled_fit
        self._held_out_fits = held_out_fits
        self._shares = StepAverage(num_heads, len(TERMS))
        self._paper_shares = StepAverage(num_heads, len(PRODUCT_TERMS))
        self._max_error: Tensor | None = None
        self._num_queries = torch.zeros(num_heads, dtype=torch.float64)
        # The rows are for partial scores: the position terms, those plus the token terms and, for leads, all terms.
        self._num_agreeing = torch.zeros(2, num_heads, dtype=torch.float64)
        self._leads = torch.zeros(3, num_heads, dtype=torch.float64)

    def add(self, layer: AttentionLayer) -> None:
        """Measure one batch."""
        for fold in FOLDS:
            for chunk in _chunks(layer, fold):
                self._add_with_pooled_fit(chunk)
                if self._held_out_fits is not None:
                    self._add_with_held_out_fit(chunk, self._held_out_fits[fold])

    def result(self, head: int) -> TermMeasures:
        """Return the measures of one head over all the batches that were added."""
        fields: dict[str, Any] = {}
        intervals: dict[str, Any] = {}
        corrected = self._shares.result(head)
        if corrected is not None:
            means, bounds = _means_and_intervals(*corrected)
            fields |= _corrected_fields(means)
            intervals |= _corrected_fields(bounds)
            fields["agreement"] = self._agreement(head)
            fields["lead"] = self._lead(head)
        as_in_paper = self._paper_shares.result(head)
        if as_in_paper is not None:
            means, bounds = _means_and_intervals(*as_in_paper)
            fields["paper_shares"] = _by_component(means)
            intervals["paper_shares"] = _by_component(bounds)
        if self._max_error is not None:
            fields["max_error"] = float(self._max_error[head])
        return TermMeasures(**fields, intervals=intervals or None)

    def _add_with_pooled_fit(self, chunk: _Chunk) -> None:
        terms = chunk.terms(self._pooled_fit)
        shares, query_mask = _query_shares(chunk.at_top_keys(terms).flatten(2, 3), chunk.top_mask)
        self._paper_shares.add(shares, query_mask, chunk.example_indices, chunk.steps.start)
        if chunk.layer.attention.softmax:
            self._update_max_error(chunk, terms)

    def _add_with_held_out_fit(self, chunk: _Chunk, fit: LayerFit) -> None:
        terms = chunk.terms(fit)
        shares, query_mask = _query_shares(_corrected_top_terms(chunk, terms), chunk.top_mask)
        self._shares.add(shares, query_mask, chunk.example_indices, chunk.steps.start)

        position_scores = terms[:, :, TEMPORAL, TEMPORAL]
        if chunk.bias is not None:
            position_scores = position_scores + chunk.bias
        position_and_token_scores = (
            position_scores + terms[:, :, TEMPORAL, INPUT] + terms[:, :, INPUT, TEMPORAL] + terms[:, :, INPUT, INPUT]
        )
        self._add_agreement(chunk, [position_scores, position_and_token_scores])
        self._add_leads(chunk, [position_scores, position_and_token_scores, chunk.scores])

    def _update_max_error(self, chunk: _Chunk, terms: Float[Tensor, "batch head 3 3 query key"]) -> None:
        offset = chunk.additive_mask
        if chunk.bias is not None:
            offset = offset + chunk.bias
        rebuilt_weights = (terms.sum(2).sum(2) + offset).softmax(-1)
        errors = (rebuilt_weights - chunk.weights).abs().amax(-1)
        # A query has no weights if it is padding, or if all of them lie on the padding of a sound.
        has_weights = chunk.weights.sum(-1) > 1 / 2
        max_error = torch.where(has_weights, errors, 0).amax((0, 2))
        if self._max_error is not None:
            max_error = self._max_error.maximum(max_error)
        self._max_error = max_error

    def _add_agreement(self, chunk: _Chunk, partial_scores: list[Tensor]) -> None:
        self._num_queries += chunk.has_choice.sum((0, 2))
        for num_agreeing, scores in zip(self._num_agreeing, partial_scores, strict=True):
            top_key = (scores + chunk.additive_mask).max(-1).indices
            agrees = (top_key == chunk.top_keys[..., 0]) & chunk.has_choice
            num_agreeing += agrees.sum((0, 2))

    def _add_leads(self, chunk: _Chunk, partial_scores: list[Tensor]) -> None:
        # Special tokens and the prefix are left out, so that a head that often rests on them is judged by what it does
        # when it works.
        mask = chunk.visible & chunk.layer.key_tokens.ordinary[chunk.rows, None, None]
        mask &= ~chunk.layer.query_tokens.prefix[chunk.rows, None, chunk.steps, None]
        centred_weights = (chunk.weights - mean_over_keys(chunk.weights, mask)) * mask
        self._leads += torch.stack([(scores * centred_weights).sum((0, 2, 3)) for scores in partial_scores])

    def _agreement(self, head: int) -> dict[str, float]:
        position, position_and_tokens = (self._num_agreeing[:, head] / self._num_queries[head]).tolist()
        return {"position": position, "position_and_tokens": position_and_tokens}

    def _lead(self, head: int) -> dict[str, float] | None:
        cumulative_leads = self._leads[:, head]
        total = cumulative_leads[-1]
        if total > _MIN_LEAD_PER_QUERY * self._num_queries[head]:
            group_leads = cumulative_leads.diff(prepend=cumulative_leads.new_zeros(1))
            return dict(zip(GROUPS, (group_leads / total).tolist(), strict=True))
        return None


def _chunks(layer: AttentionLayer, fold: int) -> Iterator[_Chunk]:
    """Cut the examples of one fold into chunks: several short examples, or some of the queries of a long one."""
    rows = (layer.folds == fold).nonzero()[:, 0]
    if not len(rows):
        return
    _, num_heads, num_queries, num_keys = layer.attention.scores.shape
    queries_per_chunk = max(_SCORES_PER_CHUNK // (num_heads * num_keys), _MIN_QUERIES_PER_CHUNK)
    rows_per_chunk = max(1, queries_per_chunk // num_queries)
    for chunk_rows in rows.split(rows_per_chunk):
        for first_step in range(0, num_queries, queries_per_chunk):
            yield _Chunk(layer, chunk_rows, slice(first_step, first_step + queries_per_chunk))


def _corrected_top_terms(
    chunk: _Chunk, terms: Float[Tensor, "batch head 3 3 query key"]
) -> Float[Tensor, "batch head term query top"]:
    """Return the nine terms and the bias at each query's top keys. Under a softmax they are centred over all keys."""
    is_softmax = chunk.layer.attention.softmax
    top_terms = chunk.at_top_keys(terms)
    if is_softmax:
        top_terms -= mean_over_keys(terms, chunk.visible[:, :, None, None])
    if chunk.bias is None:
        top_bias = chunk.scores.new_zeros(chunk.top_keys.shape)
    else:
        top_bias = chunk.bias.gather(-1, chunk.top_keys)
        if is_softmax:
            top_bias -= mean_over_keys(chunk.bias, chunk.visible)
    return torch.cat([top_terms.flatten(2, 3), top_bias[:, :, None]], dim=2)


def _query_shares(
    terms: Float[Tensor, "batch head term query top"], mask: Bool[Tensor, "batch head query top"]
) -> tuple[Float[Tensor, "batch head term query"], Bool[Tensor, "batch head query"]]:
    """Return equation 14 averaged over each query's top keys, and which queries have any. `terms` is overwritten."""
    magnitudes = terms.abs_()
    totals = magnitudes.sum(2)
    mask = mask & (totals > _MIN_TOTAL_MAGNITUDE)
    num_keys = mask.sum(-1, keepdim=True)
    scale = torch.where(mask, 1 / (totals * num_keys), 0)
    shares = magnitudes.mul_(scale[:, :, None]).sum(-1)
    return shares, num_keys[..., 0] > 0


def _means_and_intervals(
    means: Float[Tensor, " term"], resampled: Float[Tensor, "resample term"]
) -> tuple[list[float], list[list[float]]]:
    """Return the share of each term and then of each group, and the confidence intervals in the same order."""
    return _append_groups(means).tolist(), confidence_interval(_append_groups(resampled)).tolist()


def _append_groups(shares: Tensor) -> Tensor:
    # The paper's shares lack the bias, which is padded with zero.
    shares = torch.nn.functional.pad(shares.double(), (0, len(TERMS) - shares.shape[-1]))
    group_shares = [shares[..., terms].sum(-1, keepdim=True) for terms in GROUPS.values()]
    return torch.cat([shares, *group_shares], dim=-1)


def _corrected_fields(values: list[Any]) -> dict[str, Any]:
    """Arrange one value for each term and group as the fields of `TermMeasures`."""
    groups = dict(zip(GROUPS, values[len(TERMS) :], strict=True))
    return {"shares": _by_component(values), "bias_share": values[BIAS], "groups": groups}


def _by_component(values: list[Any]) -> dict[str, dict[str, Any]]:
    """Arrange the first nine values by query component and then by key component."""
    table = {}
    for row, query_component in enumerate(COMPONENTS):
        table[query_component] = dict(zip(COMPONENTS, values[3 * row : 3 * row + 3], strict=True))
    return table
