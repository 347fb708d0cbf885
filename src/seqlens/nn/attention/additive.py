"""The additive score, vᵀ tanh(W q + U k) (Bahdanau et al. 2015)."""

from typing import final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, PerHeadLinear, Score, ScoreConfig


@final
class Additive(Score):
    """The score vᵀ tanh(W q + U k).

    tanh(x) is taken as 2 σ(2x) − 1, since torch's sigmoid is up to three times as fast on a CPU. That is why the
    prepared queries and keys are doubled, and why a logit is 2v · σ(q + k) − Σ v.
    """

    stateless = True
    pointwise = True

    def __init__(self, heads: int, query_width: int, key_width: int, width: int) -> None:
        super().__init__()
        self.query_map = PerHeadLinear(heads, query_width, width, bias=True)
        self.key_map = PerHeadLinear(heads, key_width, width)
        self.vector = nn.Parameter(torch.randn(heads, width) * width**-0.5)

    def prepare_queries(self, queries: Tensor) -> Tensor:
        return 2 * self.query_map(queries)

    def prepare_keys(self, keys: Tensor, mask: Bool[Tensor, "#batch 1 #query seen"]) -> Tensor:
        return 2 * self.key_map(keys)

    def forward(self, inputs: AttentionInputs, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        # [batch, head, query, key, width]
        hidden = (inputs.queries.unsqueeze(3) + inputs.keys.unsqueeze(2)).sigmoid_()
        # A matrix-vector product for each head is six times as fast as one broadcast product.
        heads = [hidden.squeeze(1)] if len(self.vector) == 1 else hidden.unbind(1)
        vectors: Tensor = self.vector
        if self.normalized:
            vectors = F.normalize(vectors, dim=1)
        logits = [head @ (2 * vector) - vector.sum() for head, vector in zip(heads, vectors, strict=True)]
        return torch.stack(logits, dim=1), None


class AdditiveConfig(ScoreConfig):
    """A small network with one hidden layer: vᵀ tanh(W q + U k) (Bahdanau et al. 2015)."""

    kind: str = "additive"
    width: PositiveInt | None = None
    """Width of the hidden layer; by default that of a query."""

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Additive(heads, query_width, key_width, self.width or query_width)
