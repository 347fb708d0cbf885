"""The dot-product scores, and the registry of all scores."""

from typing import ClassVar, final

from jaxtyping import Bool, Float
from torch import Tensor, nn

from seqlens.core.registry import Registry
from seqlens.core.steppable import Tree
from seqlens.nn.attention.additive import AdditiveConfig
from seqlens.nn.attention.base import AttentionInputs, PerHeadLinear, Score, ScoreConfig
from seqlens.nn.attention.convolutional import ConvolutionalConfig


@final
class Bilinear(Score):
    """The score scale · qᵀ W k. Without a key map, W is the identity."""

    bilinear = True
    stateless = True
    pointwise = True

    def __init__(self, scale: float = 1.0, key_map: nn.Module | None = None) -> None:
        super().__init__()
        self.scale = scale
        self.key_map = nn.Identity() if key_map is None else key_map

    def prepare_queries(self, queries: Tensor) -> Tensor:
        if self.scale == 1:
            return queries
        return queries * self.scale

    def prepare_keys(self, keys: Tensor, mask: Bool[Tensor, "#batch 1 #query seen"]) -> Tensor:
        return self.key_map(keys)

    def forward(self, inputs: AttentionInputs, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        return inputs.queries @ inputs.keys.mT, None


class DotConfig(ScoreConfig):
    """The dot product q · k (Luong et al. 2015)."""

    kind: str = "dot"
    needs_equal_widths: ClassVar[bool] = True

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Bilinear()


class ScaledConfig(DotConfig):
    """The scaled dot product q · k / √d (Vaswani et al. 2017)."""

    kind: str = "scaled"

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Bilinear(scale=key_width**-0.5)


class MultiplicativeConfig(ScoreConfig):
    """The product qᵀ W k with a learned W, which is the "general" score of Luong et al. 2015."""

    kind: str = "multiplicative"

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Bilinear(key_map=PerHeadLinear(heads, key_width, query_width))


SCORES = Registry[ScoreConfig](DotConfig, ScaledConfig, MultiplicativeConfig, AdditiveConfig, ConvolutionalConfig)
