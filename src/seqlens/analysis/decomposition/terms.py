"""A bilinear score as nine terms: each component of the query times each component of the key (equation 13)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.decomposition.components import COMPONENTS, Fit
from seqlens.analysis.layers import Layer, layers
from seqlens.core.hooks import LayerId
from seqlens.core.trace import Trace

BIAS = 9
# Term 3i + j is component i of the query times component j of the key. A position bias is a tenth.
TERMS = (*(f"{query}.{key}" for query in COMPONENTS for key in COMPONENTS), "bias")
# What one must know to compute a term: only the positions, the two tokens as well, or their context too.
GROUPS = {"position": (0, BIAS), "tokens": (1, 3, 4), "context": (2, 5, 6, 7, 8)}
_CELLS_AT_ONCE = 100_000  # scores in one piece of work: its terms then stay in the processor's cache


@dataclass(frozen=True)
class Fits:
    queries: Fit
    keys: Fit

    def terms(
        self, layer: Layer, rows: Int[Tensor, " batch"], steps: slice = slice(None)
    ) -> Float[Tensor, "batch head 3 3 query key"]:
        queries = self.queries.split(layer.attention.queries[:, :, steps][rows], layer.query_places.select(rows, steps))
        return nine_terms(queries, self.keys.split(layer.attention.keys[rows], layer.key_places.select(rows)))


def nine_terms(
    queries: Float[Tensor, "batch head 3 query width"], keys: Float[Tensor, "batch head 3 key width"]
) -> Float[Tensor, "batch head 3 3 query key"]:
    products = queries.flatten(2, 3) @ keys.flatten(2, 3).mT
    return products.unflatten(3, (3, -1)).unflatten(2, (3, -1)).transpose(3, 4)


def key_mean(scores: Tensor, visible: Bool[Tensor, "..."]) -> Tensor:
    """The mean over each query's keys, which a softmax ignores. The scores must be finite."""
    return (scores * (visible / visible.sum(-1, keepdim=True).clamp(min=1))).sum(-1, keepdim=True)


def bias_of(layer: Layer) -> Float[Tensor, "batch head query key"] | None:
    bias = layer.attention.bias
    return None if bias is None else bias.expand_as(layer.attention.scores)


def pieces(rows: Int[Tensor, " batch"], shape: torch.Size) -> Iterator[tuple[Tensor, slice]]:
    """Rows and queries that cover scores of this shape a little at a time."""
    _, heads, queries, keys = shape
    at_once = max(_CELLS_AT_ONCE // (heads * keys), 64)
    if len(rows):
        for some in rows.split(max(1, at_once // queries)):
            yield from ((some, slice(first, first + at_once)) for first in range(0, queries, at_once))


@dataclass(frozen=True)
class LayerMap:
    """One layer's heads on one example."""

    layer: Layer
    row: int
    fits: Fits | None

    @property
    def shape(self) -> tuple[int, int, int]:
        """Heads, queries and keys."""
        queries, keys = (int(side.mask[self.row].sum()) for side in (self.layer.query_tokens, self.layer.key_tokens))
        return self.layer.heads, queries, keys

    @property
    def planes(self) -> int:
        """How many terms the weights can be rebuilt from; none unless they are the softmax of a bilinear score."""
        attention = self.layer.attention
        return (
            0
            if self.fits is None or not (attention.bilinear and attention.softmax)
            else 9 + (attention.bias is not None)
        )

    def weights(self, queries: int) -> Float[Tensor, "head query key"]:
        return self.layer.weights[self.row, :, :queries, : self.shape[2]]

    def terms(self, queries: int) -> Float[Tensor, "head term query key"]:
        """Centred, and zero where a key is hidden from a query."""
        assert self.fits is not None
        terms = self.fits.terms(self.layer, torch.tensor([self.row]), slice(queries))[0].flatten(1, 2)
        if (bias := bias_of(self.layer)) is not None:
            terms = torch.cat([terms, bias[self.row, :, None, :queries]], dim=1)
        visible = self.layer.visible[self.row, :, None, :queries]
        return ((terms - key_mean(terms, visible)) * visible)[..., : self.shape[2]]


def example_maps(traces: Iterable[Trace], fits: Mapping[LayerId, Fits]) -> Iterator[tuple[Trace, int, list[LayerMap]]]:
    """Each example's trace, its row there, and its layers in the order of a census."""
    for trace in traces:
        of_batch = list(layers(trace))
        for row in range(len(trace.indices)):
            yield trace, row, [LayerMap(layer, row, fits.get(layer.place)) for layer in of_batch]
