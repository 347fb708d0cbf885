"""Hooks that carry out an intervention while a model runs, both in teacher forcing and in decoding."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.decomposition.components import COMPONENTS
from seqlens.analysis.decomposition.terms import BIAS, GROUPS, LayerFit, mean_over_keys
from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.interventions.spec import Intervention
from seqlens.analysis.layers import STREAMS_OF_SITE, stream_positions
from seqlens.core.hooks import HookPoint, Hooks, LayerId


def intervention_hooks(intervention: Intervention, heads: Iterable[HeadId], fits: Mapping[LayerId, LayerFit]) -> Hooks:
    """Build the hooks that apply an intervention to some heads.

    Args:
        intervention: "remove" sets the heads' outputs to zero. "keep" and "drop" take terms out of their scores, and
            the model must then run without gradients.
        heads: The heads to edit.
        fits: Each layer's components, which split a score into terms. "remove" needs none.
    """
    heads_of_layer: dict[LayerId, list[int]] = defaultdict(list)
    for site, layer, head in heads:
        heads_of_layer[site, layer].append(head)
    removes_heads = intervention.action == "remove"
    dropped_terms = intervention.dropped_terms

    def hook(point: HookPoint, tensor: Tensor) -> Tensor:
        layer_id = (point.site, point.layer)
        if layer_id not in heads_of_layer:
            return tensor
        is_edited = torch.isin(torch.arange(tensor.shape[1]), torch.tensor(heads_of_layer[layer_id]))
        is_edited = is_edited[:, None, None].to(tensor.device)
        if removes_heads:
            return torch.where(is_edited, 0.0, tensor)
        return torch.where(is_edited, _drop_terms(tensor, dropped_terms, point, fits[layer_id]), tensor)

    sites = {site for site, _ in heads_of_layer}
    if removes_heads:
        return Hooks(hook, sites, names=["heads"])
    return Hooks(hook, sites, names=["scores"])


def _drop_terms(
    scores: Float[Tensor, "batch head query key"], dropped_terms: list[int], point: HookPoint, fit: LayerFit
) -> Float[Tensor, "batch head query key"]:
    """Return the scores of all heads of a layer without some of their terms."""
    operands = point.operands
    assert operands is not None
    queries, keys = _split_operands(scores, point, fit)

    if operands.rescore is not None:
        # A score that is not bilinear has no terms. There the groups position, tokens and context stand for the
        # temporal, input and delta components of both sides.
        kept = [component for component, terms in enumerate(GROUPS.values()) if terms[0] not in dropped_terms]
        return operands.rescore(queries[:, :, kept].sum(2), keys[:, :, kept].sum(2))

    dropped_scores = torch.zeros_like(scores)
    num_components = len(COMPONENTS)
    for query_component in range(num_components):
        # Terms with the same query component share one product: q_i · k_a + q_i · k_b = q_i · (k_a + k_b).
        key_components = [term % num_components for term in dropped_terms if term // num_components == query_component]
        if key_components:
            key_sum = reduce(torch.add, [keys[:, :, component] for component in key_components])
            dropped_scores += queries[:, :, query_component] @ key_sum.mT
    if BIAS in dropped_terms and operands.bias is not None:
        dropped_scores += operands.bias
    if operands.softmax:
        # Centred, so that the weight on keys outside the mask, the padding of a sound, stays about what it was.
        dropped_scores = dropped_scores - mean_over_keys(dropped_scores, operands.mask)
    return scores - dropped_scores


def _split_operands(
    scores: Float[Tensor, "batch head query key"], point: HookPoint, fit: LayerFit
) -> tuple[Float[Tensor, "batch head 3 query _width"], Float[Tensor, "batch head 3 key _width"]]:
    """Split the queries and keys behind some scores into components, with the scores' device and dtype.

    They are the live queries and keys, so an edit in a lower layer shows up in their deltas.
    """
    assert point.tokens_seen is not None and point.operands is not None
    num_queries, num_keys = scores.shape[2:]
    positions = stream_positions(point.tokens_seen)
    query_stream, key_stream = STREAMS_OF_SITE[point.site]
    all_rows = slice(None)
    query_positions = positions[query_stream].select(all_rows, slice(point.step, point.step + num_queries))
    key_positions = positions[key_stream].select(all_rows, slice(num_keys))
    queries = fit.queries.split(point.operands.queries.float().cpu(), query_positions)
    keys = fit.keys.split(point.operands.keys.float().cpu(), key_positions)
    return queries.to(scores), keys.to(scores)
