"""Where a head attends: sinks, neighbours and movement. These need no terms, so they hold for any kind of score."""

from dataclasses import dataclass, fields

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from seqlens.analysis.layers import AttentionLayer

# With one token and the end token, every weight falls on the first or the last key, and says nothing of a sink.
MIN_KEYS_FOR_SINK = 3
# A query is resting, not looking, if its largest weight is at least this many times that on any ordinary key.
_RESTING_RATIO = 10


@dataclass(frozen=True)
class AttentionPatterns:
    """Statistics of one head's attention weights, as means over its queries.

    A field is None where there was nothing to measure. An ordinary token is one that is neither special nor part of a
    prefix.
    """

    focus: float | None = None  # the largest weight
    on_first: float | None = None  # the weight on the first key
    on_last: float | None = None  # the weight on the last key
    on_special: float | None = None  # the weight on special tokens
    on_special_by_norm: float | None = None  # their part of Σ weight × ‖value‖ (Kobayashi et al. 2020)
    special_value_norm: float | None = None  # the mean ‖value‖ of special tokens, over that of ordinary ones
    on_prefix: float | None = None  # the same three for the tokens of a prefix
    on_prefix_by_norm: float | None = None
    prefix_value_norm: float | None = None
    on_padding: float | None = None  # for sound: the weight on the added silence, which all other measures ignore
    in_order: float | None = None  # for sound: the weight that a monotonic alignment of tokens and frames can keep
    forward: float | None = None  # how often the most attended ordinary key moves forward from one step to the next
    backward: float | None = None  # how often it moves back; otherwise it stays
    on_previous: float | None = None  # for self-attention: the weight on the token before the query's own
    on_self: float | None = None  # for self-attention: the weight on the query's own token
    on_next: float | None = None  # for self-attention: the weight on the token after it


class PatternSums:
    """The running sums behind the `AttentionPatterns` of one layer's heads."""

    def __init__(self, num_heads: int) -> None:
        self._num_heads = num_heads
        self._sums: dict[str, Tensor] = {}  # for each statistic, [2, head]: the total and the count

    def add(self, layer: AttentionLayer) -> None:
        """Measure one batch."""
        weights = layer.weights
        num_visible = layer.visible.sum(-1)
        has_choice = num_visible > 1
        has_middle_key = num_visible >= MIN_KEYS_FOR_SINK
        focus = weights.amax(-1)
        last_key = layer.key_tokens.mask.sum(-1) - 1

        self._accumulate("focus", focus, has_choice)
        self._accumulate("on_first", weights[..., 0], has_middle_key)
        self._accumulate("on_last", weights[torch.arange(len(weights)), :, :, last_key], has_middle_key)
        self._add_special_and_prefix(layer, has_middle_key)
        self._add_movement(layer, focus, has_choice)
        if layer.key_tokens.seconds is not None:
            self._add_audio(layer, has_choice)
        if layer.attention.site != "cross":
            self._accumulate("on_previous", weights.diagonal(-1, 2, 3), has_middle_key[..., 1:])
            self._accumulate("on_self", weights.diagonal(0, 2, 3), has_middle_key)
            self._accumulate("on_next", weights.diagonal(1, 2, 3), has_middle_key[..., 1:])

    def result(self, head: int) -> AttentionPatterns:
        """Return the patterns of one head over all the batches that were added."""
        means = {}
        for name, (totals, counts) in self._sums.items():
            if counts[head]:
                means[name] = float(totals[head] / counts[head])
        ordinary_norm = means.get("ordinary_value_norm")
        for name in ("special_value_norm", "prefix_value_norm"):
            norm = means.pop(name, None)
            if norm is not None and ordinary_norm:
                means[name] = norm / ordinary_norm
        return AttentionPatterns(**{field.name: means.get(field.name) for field in fields(AttentionPatterns)})

    def _add_special_and_prefix(self, layer: AttentionLayer, query_mask: Bool[Tensor, "batch #head query"]) -> None:
        keys = layer.key_tokens
        value_norms = torch.linalg.vector_norm(layer.attention.values, dim=-1)
        value_norms = torch.where(keys.mask[:, None], value_norms, 0)
        self._accumulate("ordinary_value_norm", value_norms, keys.ordinary[:, None])
        self._add_token_class("special", keys.special[:, None], layer.weights, value_norms, query_mask)
        if keys.prefix.any():
            # The prefix's own tokens attend to each other, which says nothing about a sink.
            outside_prefix = query_mask & ~layer.query_tokens.prefix[:, None]
            self._add_token_class("prefix", keys.prefix[:, None], layer.weights, value_norms, outside_prefix)

    def _add_token_class(
        self,
        name: str,
        in_class: Bool[Tensor, "batch 1 key"],
        weights: Float[Tensor, "batch head query key"],
        value_norms: Float[Tensor, "batch head key"],
        query_mask: Bool[Tensor, "batch #head query"],
    ) -> None:
        # One matrix product gives all three sums over the keys.
        per_key = torch.stack([in_class.expand_as(value_norms), in_class * value_norms, value_norms], dim=-1)
        weight_on_class, weighted_norm_of_class, weighted_norm_of_all = (weights @ per_key).unbind(-1)
        self._accumulate(f"on_{name}", weight_on_class, query_mask)
        self._accumulate(f"on_{name}_by_norm", (weighted_norm_of_class / weighted_norm_of_all).nan_to_num(), query_mask)
        self._accumulate(f"{name}_value_norm", value_norms, in_class)

    def _add_movement(
        self,
        layer: AttentionLayer,
        focus: Float[Tensor, "batch head query"],
        query_mask: Bool[Tensor, "batch #head query"],
    ) -> None:
        top_weight, top_key = (layer.weights * layer.key_tokens.ordinary[:, None, None]).max(-1)
        is_looking = query_mask & (top_weight > focus / _RESTING_RATIO)
        both_looking = is_looking[..., 1:] & is_looking[..., :-1]
        moves = top_key.diff()
        self._accumulate("forward", moves > 0, both_looking)
        self._accumulate("backward", moves < 0, both_looking)

    def _add_audio(self, layer: AttentionLayer, query_mask: Bool[Tensor, "batch #head query"]) -> None:
        self._accumulate("on_padding", 1 - layer.masked_weights.sum(-1), query_mask)
        if layer.attention.site == "cross":
            is_spoken = layer.query_tokens.ordinary[:, None]
            monotonic_weight = _max_monotonic_weight(layer.weights * is_spoken[..., None])
            num_spoken = is_spoken.sum(-1, keepdim=True).clamp(min=1)
            self._accumulate("in_order", monotonic_weight[..., None] / num_spoken, is_spoken)

    def _accumulate(self, name: str, values: Tensor, mask: Tensor) -> None:
        """Add the `values` under `mask` to a statistic. Both broadcast to [batch, head, time]."""
        totals = (values * mask).sum((0, 2))
        counts = mask.sum((0, 2)).expand(self._num_heads)
        self._sums[name] = self._sums.get(name, 0) + torch.stack([totals, counts]).double()


def _max_monotonic_weight(weights: Float[Tensor, "batch head query key"]) -> Float[Tensor, "batch head"]:
    """Return the most weight that the queries keep when the keys are cut into consecutive spans, one for each query."""
    cumulative = torch.nn.functional.pad(weights.cumsum(-1), (1, 0))
    # best[..., k] is the most weight that the queries so far can keep if their spans end before key k.
    best = torch.zeros_like(cumulative[:, :, 0])
    for query_cumulative in cumulative.unbind(2):
        best = (best - query_cumulative).cummax(-1).values + query_cumulative
    return best.amax(-1)
