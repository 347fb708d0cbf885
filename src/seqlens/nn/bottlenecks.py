"""What stands between an encoder's summary and the decoder."""

from typing import ClassVar, final

import torch
import torch.nn.functional as F
from jaxtyping import Float
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.registry import Part, Registry
from seqlens.nn.auxiliary_losses import SideLoss, add_side_loss, ramp
from seqlens.nn.linear import Linear, in_full_precision


class Bottleneck(nn.Module):
    """None. A subclass makes a code of the summary, and a summary again of that, or of the batch's field `code`."""

    def forward(self, memory: Memory, batch: Batch) -> Memory:
        return memory


class BottleneckConfig(Part):
    kind: str = "none"
    narrows: ClassVar[bool] = False
    has_prior: ClassVar[bool] = False

    def build(self, width: int) -> Bottleneck:
        return Bottleneck()


@final
class Vector(Bottleneck):
    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.narrow, self.widen = Linear(width, size), Linear(size, width)

    def forward(self, memory: Memory, batch: Batch) -> Memory:
        code = F.layer_norm(narrowed := self.narrow(memory.summary), narrowed.shape[1:])
        return memory._replace(summary=self.widen(batch.sources.get("code", code)), code=code)


class VectorConfig(BottleneckConfig):
    """A vector of fixed length: W h, normalised. A tanh would saturate, and lose what it holds."""

    kind: str = "vector"
    narrows: ClassVar[bool] = True
    size: PositiveInt = 256

    def build(self, width: int) -> Bottleneck:
        return Vector(width, self.size)


class VariationalConfig(VectorConfig):
    """A normal distribution, kept near the standard one by its KL divergence (Bowman et al. 2016)."""

    kind: str = "variational"
    has_prior: ClassVar[bool] = True
    size: PositiveInt = 16
    anneal: float = Field(0.3, ge=0, le=1)
    """The share of the training over which the divergence's weight rises from 0 to 1."""
    free_bits: NonNegativeFloat = 0.4
    """Nats of divergence that each unit may have for nothing, on average over a batch (Kingma et al. 2016)."""

    def build(self, width: int) -> Bottleneck:
        return Variational(width, self)


@final
class Variational(Bottleneck):
    """z = μ + σ ε with ε ~ N(0, I) in training, and μ afterwards. The loss gains β Σⱼ max(λ, KLⱼ)."""

    def __init__(self, width: int, config: VariationalConfig) -> None:
        super().__init__()
        self.config = config
        self.narrow, self.widen = Linear(width, 2 * config.size), Linear(config.size, width)

    def forward(self, memory: Memory, batch: Batch) -> Memory:
        mean, log_variance = in_full_precision(self.narrow(memory.summary)).chunk(2, dim=1)
        code = mean
        if self.training:
            code = mean + (log_variance / 2).exp() * torch.randn_like(mean)
            paid = divergence(mean, log_variance).mean(dim=0).clamp(min=self.config.free_bits).sum()
            add_side_loss(SideLoss("kl", (ramp(0, self.config.anneal) * paid).expand(len(mean), 1), 0))
        summary = self.widen(batch.sources.get("code", code))
        return memory._replace(summary=summary, code=mean, log_variance=log_variance)


def divergence(
    mean: Float[Tensor, "batch code"], log_variance: Float[Tensor, "batch code"]
) -> Float[Tensor, "batch code"]:
    """KL(N(μ, σ²) ‖ N(0, 1)) = (μ² + σ² − 1 − log σ²) / 2 for each unit."""
    return (mean.square() + log_variance.exp() - 1 - log_variance) / 2


BOTTLENECKS = Registry[BottleneckConfig](BottleneckConfig, VectorConfig, VariationalConfig)
