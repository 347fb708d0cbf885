"""How well a query matches a key."""

from typing import ClassVar, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.registry import Registry
from seqlens.core.steppable import Tree
from seqlens.nn.attention.parts import Lookup, Score, ScoreConfig
from seqlens.nn.linear import Linear


class _HeadMaps(nn.ModuleList):
    """A linear map of its own for each head."""

    def __init__(self, heads: int, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(Linear(inputs, outputs, bias=bias) for _ in range(heads))

    def forward(self, heads: Float[Tensor, "batch head time inputs"]) -> Float[Tensor, "batch head time outputs"]:
        if len(self) == 1:
            return self[0](heads)
        return torch.stack([layer(head) for layer, head in zip(self, heads.unbind(1), strict=True)], dim=1)


@final
class Bilinear(Score):
    """scale · qᵀ W k. Without a key map, W is the identity."""

    bilinear = True
    timeless = True

    def __init__(self, scale: float = 1.0, key_map: nn.Module | None = None) -> None:
        super().__init__()
        self.scale = scale
        self.key_map = nn.Identity() if key_map is None else key_map

    def prepare_queries(self, queries: Tensor) -> Tensor:
        return queries if self.scale == 1 else queries * self.scale

    def prepare_keys(self, keys: Tensor) -> Tensor:
        return self.key_map(keys)

    def forward(self, lookup: Lookup, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        return lookup.queries @ lookup.keys.mT, None


class DotConfig(ScoreConfig):
    """q · k (Luong et al. 2015)."""

    kind: str = "dot"
    needs_equal_widths: ClassVar[bool] = True

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Bilinear()


class ScaledConfig(DotConfig):
    """q · k / √d (Vaswani et al. 2017)."""

    kind: str = "scaled"

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Bilinear(scale=key_width**-0.5)


class MultiplicativeConfig(ScoreConfig):
    """qᵀ W k, the "general" score of Luong et al. 2015."""

    kind: str = "multiplicative"

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Bilinear(key_map=_HeadMaps(heads, key_width, query_width))


@final
class Additive(Score):
    """vᵀ tanh(W q + U k) (Bahdanau et al. 2015)."""

    timeless = True

    def __init__(self, heads: int, query_width: int, key_width: int, width: int) -> None:
        super().__init__()
        self.query_map = _HeadMaps(heads, query_width, width, bias=True)
        self.key_map = _HeadMaps(heads, key_width, width)
        self.vector = nn.Parameter(torch.randn(heads, width, 1) * width**-0.5)

    def prepare_queries(self, queries: Tensor) -> Tensor:
        return self.query_map(queries)

    def prepare_keys(self, keys: Tensor) -> Tensor:
        return self.key_map(keys)

    def forward(self, lookup: Lookup, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        hidden = (lookup.queries.unsqueeze(3) + lookup.keys.unsqueeze(2)).tanh_()
        return (hidden.flatten(2, 3) @ self.vector).view(hidden.shape[:-1]), None


class AdditiveConfig(ScoreConfig):
    kind: str = "additive"
    width: PositiveInt | None = None
    """Width of the hidden layer; by default that of a query."""

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Additive(heads, query_width, key_width, self.width or query_width)


SCORES = Registry[ScoreConfig](DotConfig, ScaledConfig, MultiplicativeConfig, AdditiveConfig)
