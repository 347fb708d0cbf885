"""A bilinear score as nine terms: each component of the query times each component of the key (equation 13)."""

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.components import Fit
from seqlens.analysis.sites import join_heads


def head_components(
    fit: Fit, states: Float[Tensor, "batch head time width"], tokens: Int[Tensor, "batch time"]
) -> Float[Tensor, "batch head 3 time width"]:
    parts = fit.split(join_heads(states), tokens)
    return parts.unflatten(-1, (states.shape[1], -1)).permute(1, 3, 0, 2, 4)


def nine_terms(
    queries: Float[Tensor, "batch head 3 query width"], keys: Float[Tensor, "batch head 3 key width"]
) -> Float[Tensor, "batch head 9 query key"]:
    """Term 3i + j is component i of the query times component j of the key."""
    products = queries.flatten(2, 3) @ keys.flatten(2, 3).mT
    return products.unflatten(3, (3, -1)).unflatten(2, (3, -1)).transpose(3, 4).flatten(2, 3)


def centred(
    terms: Float[Tensor, "batch head term query key"], visible: Bool[Tensor, "batch head query key"]
) -> Float[Tensor, "batch head term query key"]:
    """Without what is equal for all of a query's keys, which a softmax ignores."""
    visible = visible[:, :, None]
    return terms - torch.where(visible, terms, 0).sum(-1, keepdim=True) / visible.sum(-1, keepdim=True).clamp(min=1)
