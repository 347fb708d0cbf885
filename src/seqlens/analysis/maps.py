"""The attention of single examples, and its terms."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.sites import Layer, layers
from seqlens.analysis.terms import Fits, bias_of, key_mean
from seqlens.core.probe import Place
from seqlens.core.trace import Trace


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


def example_maps(traces: Iterable[Trace], fits: Mapping[Place, Fits]) -> Iterator[tuple[Trace, int, list[LayerMap]]]:
    """Each example's trace, its row there, and its layers in the order of a census."""
    for trace in traces:
        of_batch = list(layers(trace))
        for row in range(len(trace.indices)):
            yield trace, row, [LayerMap(layer, row, fits.get(layer.place)) for layer in of_batch]
