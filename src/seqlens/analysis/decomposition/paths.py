"""The paths that the temporal components take from position to position, and the attention that they alone give."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.analysis.decomposition.components import ComponentSums
from seqlens.analysis.decomposition.terms import bias_of
from seqlens.analysis.geometry import principal_plane
from seqlens.analysis.layers import FOLDS, Layer, Placed

MAX_POINTS = 40
LEAST_FRACTION_OF_EXAMPLES = 0.05  # a mean over fewer is mostly noise


@dataclass(frozen=True)
class TemporalPaths:
    """In the head's own way of counting. On a long input, one point stands for several positions."""

    queries: Float[Tensor, "query 2"]
    keys: Float[Tensor, "key 2"]
    strides: tuple[int, int]  # positions a point, for queries and for keys
    variance: float  # the fraction that the two principal components hold
    attention: Float[Tensor, "query key"] | None  # None unless the weights are the softmax of a bilinear score
    mean_attention: Float[Tensor, "query key"]  # the head's real weights, averaged over the examples


class _Path(NamedTuple):
    means: Float[Tensor, "point head width"]
    stride: int

    @staticmethod
    def of(sums: ComponentSums, counting: int, heads: Tensor) -> "_Path":
        counts = sums.occurrences.position_counts(FOLDS)[counting].float()
        length = int((counts >= LEAST_FRACTION_OF_EXAMPLES * counts.max()).nonzero().max()) + 1
        stride = math.ceil(length / MAX_POINTS)
        runs = sums.temporal(FOLDS)[counting, :length][:, heads].split(stride)
        return _Path(torch.stack([run.mean(0) for run in runs]), stride)

    def points(self, places: Placed, counting: int) -> Int[Tensor, "batch time"]:
        """Positions beyond the path all go to one more point."""
        return (places.positions[counting] // self.stride).clamp(max=len(self.means))


class PathSums:
    """Weights and bias of those heads of a layer that count in one way, summed by query point and key point."""

    def __init__(self, queries: ComponentSums, keys: ComponentSums, counting: int, heads: Int[Tensor, " head"]) -> None:
        self._counting, self._heads = counting, heads
        self._queries, self._keys = _Path.of(queries, counting, heads), _Path.of(keys, counting, heads)
        self._shape = len(self._queries.means) + 1, len(self._keys.means) + 1
        self._weights, self._bias = torch.zeros(2, len(heads), math.prod(self._shape))
        self._cells, self._steps = torch.zeros(math.prod(self._shape)), torch.zeros(self._shape[0])

    def add(self, layer: Layer) -> None:
        steps = self._queries.points(layer.query_places, self._counting)
        cells = steps[:, :, None] * self._shape[1] + self._keys.points(layer.key_places, self._counting)[:, None]
        seen = layer.visible.any(1)
        cells = torch.where(seen, cells, len(self._cells) - 1).flatten()
        self._cells += cells.bincount(minlength=len(self._cells))
        self._steps += steps[layer.query_tokens.mask].bincount(minlength=len(self._steps))
        for sums, values in ((self._weights, layer.weights), (self._bias, bias_of(layer))):
            if values is not None:
                sums.scatter_add_(1, cells.expand(len(sums), -1), values.transpose(0, 1)[self._heads].flatten(1))

    def paths(self, rebuildable: bool) -> dict[int, TemporalPaths]:
        weights, bias, cells = (
            sums.unflatten(-1, self._shape)[..., :-1, :-1] for sums in (self._weights, self._bias, self._cells)
        )
        queries, keys = self._queries.means.transpose(0, 1), self._keys.means.transpose(0, 1)
        mean_attention = weights / self._steps[:-1, None].clamp(min=1)
        # A point counts as often as it occurs: the far ones exist only in long examples.
        attention = (queries @ keys.mT + bias / cells.clamp(min=1) + cells.log()).softmax(-1).nan_to_num()
        found = {}
        for row, head in enumerate(self._heads.tolist()):
            query_path, key_path, variance = shared_plane(queries[row], keys[row])
            alone, strides = attention[row] if rebuildable else None, (self._queries.stride, self._keys.stride)
            found[head] = TemporalPaths(query_path, key_path, strides, variance, alone, mean_attention[row])
        return found


def shared_plane(
    queries: Float[Tensor, "query width"], keys: Float[Tensor, "key width"]
) -> tuple[Float[Tensor, "query 2"], Float[Tensor, "key 2"], float]:
    """Both paths in their first two joint principal components, and the fraction of the variance that these hold.

    Each path is centred and scaled first: the split of the scale between queries and keys is arbitrary, and the gap
    between their means would take up the first component.
    """
    plane = principal_plane(torch.cat([_standardised(queries), _standardised(keys)]), lower_left=len(queries))
    return plane.points[: len(queries)], plane.points[len(queries) :], plane.variance


def _standardised(path: Float[Tensor, "position width"]) -> Float[Tensor, "position width"]:
    path = path - path.mean(0)
    return path / path.square().sum(1).mean().sqrt().clamp(min=1e-12)
