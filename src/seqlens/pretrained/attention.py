"""Scaled dot-product attention with a probe in it, to stand in for that of a foreign model."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from seqlens.core.hooks import Hooks, Operands


def hooked_attention(
    queries: Float[Tensor, "batch head query width"],
    keys: Float[Tensor, "batch head key width"],
    values: Float[Tensor, "batch head key value_width"],
    mask: Bool[Tensor, "#batch #head #query key"] | None,
    bias: Float[Tensor, "#batch #head #query key"] | None,
    hooks: Hooks,
) -> Float[Tensor, "batch head query value_width"]:
    """softmax(queries · keys + bias) · values. Any scale is in the queries."""
    step = 0
    if hooks.tokens_seen is not None and hooks.site != "encoder":
        step = hooks.tokens_seen.decoder_inputs.shape[1] - queries.shape[2]
    queries, keys, values = hooks("queries", queries, step), hooks("keys", keys), hooks("values", values)
    if not hooks.wants("scores", "weights"):
        return hooks("heads", _fused(queries, keys, values, mask, bias), step)

    # Whisper pads every sound to 30 s and attends to that padding. It still does; but a hook sees the real frames only.
    assert hooks.tokens_seen is not None
    real = hooks.tokens_seen.source_mask.to(queries.device)
    seen_queries = real.shape[1] if hooks.site == "encoder" else queries.shape[2]
    seen_keys = keys.shape[2] if hooks.site == "decoder" else real.shape[1]
    queries, later_queries = queries[:, :, :seen_queries], queries[:, :, seen_queries:]
    seen = real.new_ones(1, 1, 1, seen_keys) if hooks.site == "decoder" else real[:, None, None]
    seen = seen if mask is None else seen & mask

    scores = queries @ keys.mT
    if bias is not None:
        bias = bias.expand(-1, -1, *scores.shape[2:])
        scores += bias
    operands = Operands(queries, keys[:, :, :seen_keys], values[:, :, :seen_keys], seen, bias)
    scores = _edited(scores, hooks("scores", _first(scores, seen_keys), step, operands), seen)
    # Not -inf: a query of the padding may have no key at all, and its NaN would spread.
    weights = (scores if mask is None else torch.where(mask, scores, torch.finfo(scores.dtype).min)).softmax(-1)
    heads = _edited(weights, hooks("weights", _first(weights, seen_keys), step), seen) @ values
    if later_queries.shape[2]:
        heads = torch.cat([heads, _fused(later_queries, keys, values, None, None)], dim=2)
    return hooks("heads", heads, step)


def _first(whole: Tensor, keys: int) -> Tensor:
    """A copy, so that a hook that keeps it does not keep the padding alive."""
    return whole if keys == whole.shape[3] else whole[..., :keys].clone()


def _edited(whole: Tensor, first: Tensor, seen: Tensor) -> Tensor:
    """A shorter sound's padding lies within the longest one's frames, and must stay as it was."""
    keys = first.shape[3]
    return (
        first if first is whole else torch.cat([torch.where(seen, first, whole[..., :keys]), whole[..., keys:]], dim=3)
    )


def _fused(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, bias: Tensor | None) -> Tensor:
    if bias is not None:
        mask = bias if mask is None else torch.where(mask, bias, torch.finfo(bias.dtype).min)
    return F.scaled_dot_product_attention(queries, keys, values, mask, scale=1.0)
