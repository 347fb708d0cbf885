"""The softmax weighting, and the registry of all weightings."""

from typing import final

from jaxtyping import Float
from torch import Tensor

from seqlens.core.registry import Registry
from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, Weighting, WeightingConfig, masked_softmax
from seqlens.nn.attention.crf import ChainConfig
from seqlens.nn.attention.hard import HardConfig
from seqlens.nn.attention.local import LocalConfig, LocalMConfig, LocalPConfig
from seqlens.nn.attention.monotonic import MonotonicConfig
from seqlens.nn.attention.relative import RelativeConfig
from seqlens.nn.attention.trees import TreeConfig


@final
class Soft(Weighting):
    """The usual weighting: a softmax over the keys that a query may see."""

    softmax = True
    stateless = True

    def forward(
        self, logits: Float[Tensor, "batch head query key"], inputs: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        return masked_softmax(logits, inputs.mask), None


class SoftConfig(WeightingConfig):
    """The weights are the softmax of the scores over the keys (Bahdanau et al. 2015)."""

    kind: str = "soft"

    def build(self, heads: int, query_width: int) -> Weighting:
        return Soft()


WEIGHTINGS = Registry[WeightingConfig](
    SoftConfig,
    HardConfig,
    LocalMConfig,
    LocalPConfig,
    LocalConfig,
    MonotonicConfig,
    RelativeConfig,
    ChainConfig,
    TreeConfig,
)
