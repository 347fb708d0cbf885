"""The convolutional score (Allamanis, Peng and Sutton 2016, section 2.1)."""

from typing import ClassVar, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.hooks import Site
from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, HeadMaps, Score, ScoreConfig

# Normalised features are small, so a sharp softmax needs a large last kernel, which small steps are slow to reach.
_KERNEL_SCALE = 8.0


class ConvolutionalConfig(ScoreConfig):
    """Convolutions over the keys, gated by the query, find patterns at any position (Allamanis et al. 2016)."""

    kind: str = "convolutional"
    sites: ClassVar[tuple[Site, ...]] = ("cross", "encoder")
    why_not_elsewhere: ClassVar[str] = "its windows would show a decoder the tokens that it has yet to write"
    channels: PositiveInt = 32
    """Features of each head."""
    windows: tuple[PositiveInt, PositiveInt, PositiveInt] = (3, 3, 3)
    """Keys that each of the three convolutions spans."""

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Convolutional(self, heads, query_width, key_width)


@final
class Convolutional(Score):
    """a = conv₃(L / ‖L‖), where L = conv₂(ReLU(conv₁(keys))) ⊙ W q. L is never formed, since conv₃ is linear."""

    stateless = True

    def __init__(self, config: ConvolutionalConfig, heads: int, query_width: int, key_width: int) -> None:
        super().__init__()
        self.windows, channels = config.windows, config.channels
        self.first = HeadMaps(heads, self.windows[0] * key_width, channels, bias=True)
        self.second = HeadMaps(heads, self.windows[1] * channels, channels, bias=True)
        self.third = nn.Parameter(torch.randn(heads, self.windows[2], channels) / _KERNEL_SCALE)
        self.query_map = HeadMaps(heads, query_width, channels)

    def prepare_queries(self, queries: Tensor) -> Tensor:
        return self.query_map(queries)

    def prepare_keys(self, keys: Tensor, mask: Bool[Tensor, "#batch 1 #query seen"]) -> Tensor:
        hidden = self.first(torch.cat(_shifted(keys * mask.mT, self.windows[0]), dim=-1)).relu()
        return self.second(torch.cat(_shifted(hidden * mask.mT, self.windows[1]), dim=-1))

    def forward(self, lookup: AttentionInputs, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        queries, keys = lookup.queries, lookup.keys * lookup.mask.mT
        squared_norms = queries.square() @ keys.square().sum(dim=2)[..., None]
        shifts = zip(_shifted(keys, self.windows[2]), self.third.split(1, dim=1), strict=True)
        logits = sum((queries * kernel) @ shifted.mT for shifted, kernel in shifts)
        return _KERNEL_SCALE * logits * (squared_norms + 1e-12).rsqrt(), None


def _shifted(keys: Float[Tensor, "batch head key width"], window: int) -> list[Tensor]:
    """What each place in a window sees as the window moves over the keys, with zeros beyond their ends."""
    padded = F.pad(keys, (0, 0, (window - 1) // 2, window // 2))
    return [padded[:, :, place : place + keys.shape[2]] for place in range(window)]
