"""The paths that the temporal components take from position to position, and the attention that they alone give."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.components import Fit
from seqlens.analysis.growing import added
from seqlens.analysis.shares import Fits
from seqlens.analysis.sites import Layer

MAX_POSITIONS = 48
_LEAST_FRACTION_OF_EXAMPLES = 0.05  # a mean over fewer is mostly noise


@dataclass(frozen=True)
class TemporalPaths:
    queries: Float[Tensor, "query 2"]
    keys: Float[Tensor, "key 2"]
    variance: float  # the fraction that the two principal components hold
    attention: Float[Tensor, "query key"] | None  # None unless the weights are the softmax of a bilinear score
    mean_attention: Float[Tensor, "query key"]  # the head's real weights, averaged over the examples


class PathSums:
    """Weights and bias of one layer, summed by query position and key position."""

    def __init__(self) -> None:
        self._sums: Tensor | None = None

    def add(self, layer: Layer) -> None:
        corner = (..., slice(MAX_POSITIONS), slice(MAX_POSITIONS))
        visible, bias = layer.visible[corner], layer.attention.bias
        bias = torch.where(visible, 0.0 if bias is None else bias[corner].float(), 0.0)
        self._sums = added(self._sums, torch.stack([layer.weights[corner].sum(0), bias.sum(0), visible.sum(0)]))

    def paths(self, fits: Fits, rebuildable: bool) -> list[TemporalPaths]:
        """One entry for each head."""
        assert self._sums is not None
        heads = self._sums.shape[1]
        queries, keys = _well_fitted(fits.queries, heads), _well_fitted(fits.keys, heads)
        steps, positions = queries.shape[1], keys.shape[1]
        weights, bias, seen = self._sums[:, :, :steps, :positions].float()
        mean_attention = weights / fits.queries.position_counts[:steps, None].clamp(min=1)
        scores = (queries @ keys.mT + bias / seen.clamp(min=1)).masked_fill(seen == 0, -torch.inf)
        attention = scores.softmax(-1).nan_to_num()
        return [
            TemporalPaths(
                *shared_plane(queries[head], keys[head]), attention[head] if rebuildable else None, mean_attention[head]
            )
            for head in range(heads)
        ]


def shared_plane(
    queries: Float[Tensor, "query width"], keys: Float[Tensor, "key width"]
) -> tuple[Float[Tensor, "query 2"], Float[Tensor, "key 2"], float]:
    """Both paths in their first two joint principal components, and the fraction of the variance that these hold.

    Each path is centred and scaled first: the split of the scale between queries and keys is arbitrary, and the gap
    between their means would take up the first component.
    """
    points = torch.cat([_standardised(queries), _standardised(keys)])
    left, sizes, _ = torch.linalg.svd(points, full_matrices=False)
    plane = torch.nn.functional.pad(left * sizes, (0, 1))[:, :2]
    # The sign of a component is arbitrary: let the keys start at the lower left.
    plane = plane * torch.where(plane[len(queries)] > 0, -1, 1)
    total = float(sizes.square().sum())
    return plane[: len(queries)], plane[len(queries) :], float(sizes[:2].square().sum()) / total if total else 1.0


def _standardised(path: Float[Tensor, "position width"]) -> Float[Tensor, "position width"]:
    path = path - path.mean(0)
    return path / path.square().sum(1).mean().sqrt().clamp(min=1e-12)


def _well_fitted(fit: Fit, heads: int) -> Float[Tensor, "head position width"]:
    counts = fit.position_counts[:MAX_POSITIONS]
    length = int((counts >= _LEAST_FRACTION_OF_EXAMPLES * counts.max()).nonzero().max()) + 1
    return fit.temporal[:length].unflatten(1, (heads, -1)).transpose(0, 1)
