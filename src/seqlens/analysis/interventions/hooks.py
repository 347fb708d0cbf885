"""Probes that carry out an intervention while a model runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.decomposition.terms import BIAS, GROUPS, Fits, key_mean
from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.interventions.spec import Intervention
from seqlens.analysis.layers import STREAMS, placed
from seqlens.core.hooks import HookPoint, Hooks, LayerId


def hooks_for(intervention: Intervention, heads: Iterable[HeadId], fits: Mapping[LayerId, Fits]) -> Hooks:
    chosen: dict[LayerId, list[int]] = defaultdict(list)
    for site, layer, head in heads:
        chosen[site, layer].append(head)
    dropped = intervention.dropped

    def hook(point: HookPoint, tensor: Tensor) -> Tensor:
        if (place := (point.site, point.layer)) not in chosen:
            return tensor
        edited = 0.0 if intervention.action == "remove" else _without(dropped, tensor, point, fits[place])
        is_chosen = torch.isin(torch.arange(tensor.shape[1]), torch.tensor(chosen[place])).to(tensor.device)
        return torch.where(is_chosen[:, None, None], edited, tensor)

    return Hooks(hook, {site for site, _ in chosen}, ["heads" if intervention.action == "remove" else "scores"])


def _without(
    dropped: list[int], scores: Float[Tensor, "batch head query key"], point: HookPoint, fits: Fits
) -> Float[Tensor, "batch head query key"]:
    """The components are those of the live queries and keys, so an edit lower down shows up in their deltas."""
    assert point.tokens_seen is not None and point.operands is not None
    operands, places = point.operands, placed(point.tokens_seen)
    query_places, key_places = (places[stream] for stream in STREAMS[point.site])
    steps = slice(point.step, point.step + scores.shape[2])
    queries = fits.queries.split(operands.queries.float().cpu(), query_places.select(slice(None), steps))
    keys = fits.keys.split(operands.keys.float().cpu(), key_places.select(slice(None), slice(scores.shape[3])))
    queries, keys = queries.to(scores), keys.to(scores)

    if operands.rescore is not None:
        # Without terms, each group stands for one component of both sides: temporal, input and delta in turn.
        kept = [component for component, terms in enumerate(GROUPS.values()) if terms[0] not in dropped]
        return operands.rescore(queries[:, :, kept].sum(2), keys[:, :, kept].sum(2))

    leaving = torch.zeros_like(scores)
    for side in range(3):
        if partners := [term % 3 for term in dropped if term // 3 == side]:
            leaving += queries[:, :, side] @ reduce(torch.add, (keys[:, :, partner] for partner in partners)).mT
    if BIAS in dropped and operands.bias is not None:
        leaving += operands.bias
    # Centred, so that the weight on keys outside the mask, the padding of a sound, stays about what it was.
    return scores - (leaving - key_mean(leaving, operands.mask) if operands.softmax else leaving)
