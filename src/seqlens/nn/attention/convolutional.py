"""The convolutional score (Allamanis, Peng and Sutton 2016, section 2.1)."""

from typing import ClassVar, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.hooks import Site
from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, PerHeadLinear, Score, ScoreConfig

# Normalised features are small, so a sharp softmax needs a large last kernel, which small steps are slow to reach.
_KERNEL_SCALE = 8.0
_NORM_EPSILON = 1e-12


class ConvolutionalConfig(ScoreConfig):
    """Convolutions over the keys, gated by the query, find patterns at any position (Allamanis et al. 2016)."""

    kind: str = "convolutional"
    sites: ClassVar[tuple[Site, ...]] = ("cross", "encoder")
    why_not_elsewhere: ClassVar[str] = "its windows would show a decoder the tokens that it has yet to write"
    channels: PositiveInt = 32
    """The number of features that each head computes."""
    windows: tuple[PositiveInt, PositiveInt, PositiveInt] = (3, 3, 3)
    """How many keys each of the three convolutions spans."""

    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        return Convolutional(self, heads, query_width, key_width)


@final
class Convolutional(Score):
    """The score a = conv₃(L / ‖L‖), where L = conv₂(ReLU(conv₁(keys))) ⊙ W q.

    The first two convolutions need no query, so they prepare the keys. L is never formed, since conv₃ is linear.
    """

    stateless = True

    def __init__(self, config: ConvolutionalConfig, heads: int, query_width: int, key_width: int) -> None:
        super().__init__()
        self.windows = config.windows
        channels = config.channels
        self.first = PerHeadLinear(heads, self.windows[0] * key_width, channels, bias=True)
        self.second = PerHeadLinear(heads, self.windows[1] * channels, channels, bias=True)
        self.third = nn.Parameter(torch.randn(heads, self.windows[2], channels) / _KERNEL_SCALE)
        self.query_map = PerHeadLinear(heads, query_width, channels)

    def prepare_queries(self, queries: Tensor) -> Tensor:
        return self.query_map(queries)

    def prepare_keys(self, keys: Tensor, mask: Bool[Tensor, "#batch 1 #query seen"]) -> Tensor:
        key_windows = _shifted_copies(keys * mask.mT, self.windows[0])
        hidden = self.first(torch.cat(key_windows, dim=-1)).relu()
        hidden_windows = _shifted_copies(hidden * mask.mT, self.windows[1])
        return self.second(torch.cat(hidden_windows, dim=-1))

    def forward(self, inputs: AttentionInputs, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        queries = inputs.queries
        keys = inputs.keys * inputs.mask.mT
        squared_norms = queries.square() @ keys.square().sum(dim=2)[..., None]  # ‖L‖² for each query
        key_windows = _shifted_copies(keys, self.windows[2])
        kernels = self.third.split(1, dim=1)
        logits = sum((queries * kernel) @ shifted.mT for shifted, kernel in zip(key_windows, kernels, strict=True))
        return _KERNEL_SCALE * logits * (squared_norms + _NORM_EPSILON).rsqrt(), None


def _shifted_copies(keys: Float[Tensor, "batch head key width"], window: int) -> list[Tensor]:
    """Return what each offset in a window sees as the window moves over the keys, with zeros beyond their ends."""
    length = keys.shape[2]
    padded = F.pad(keys, (0, 0, (window - 1) // 2, window // 2))
    return [padded[:, :, offset : offset + length] for offset in range(window)]
