"""Bottlenecks, which squeeze the encoder's summary through a short code before the decoder reads it."""

from typing import ClassVar, final

import torch
import torch.nn.functional as F
from jaxtyping import Float
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.registry import Part, Registry
from seqlens.nn.auxiliary_losses import AuxiliaryLoss, add_auxiliary_loss, ramp
from seqlens.nn.linear import Linear, in_full_precision


class Bottleneck(nn.Module):
    """The base class of bottlenecks. It changes nothing, and so also serves a model that has no bottleneck.

    To add one, override `forward`, and register a `BottleneckConfig` that builds it in `BOTTLENECKS`.
    """

    def forward(self, memory: Memory, batch: Batch) -> Memory:
        """Turn the encoder's summary into a code, and the code into a new summary.

        Args:
            memory: The encoder's output. Its `summary` is [batch, width].
            batch: The examples. If `batch.sources` has a field `code`, [batch, code], the new summary must be made
                from that instead. This is how sampling and interpolation choose the code.

        Returns:
            The memory with a new `summary` of the same shape, and with the source's own `code`, [batch, code].
        """
        return memory


class BottleneckConfig(Part):
    """No bottleneck: the decoder reads the encoder's summary as it is."""

    kind: str = "none"
    narrows: ClassVar[bool] = False  # the summary passes through a code, so the decoder must read the summary
    has_prior: ClassVar[bool] = False  # codes can be drawn from a standard normal distribution

    def build(self, width: int) -> Bottleneck:
        """Make the bottleneck for summaries of this width."""
        return Bottleneck()


@final
class Vector(Bottleneck):
    """A bottleneck whose code is a normalised linear map of the summary."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.narrow = Linear(width, size)
        self.widen = Linear(size, width)

    def forward(self, memory: Memory, batch: Batch) -> Memory:
        narrowed = self.narrow(memory.summary)
        code = F.layer_norm(narrowed, narrowed.shape[1:])
        summary = self.widen(batch.sources.get("code", code))
        return memory._replace(summary=summary, code=code)


class VectorConfig(BottleneckConfig):
    """The code is a vector of fixed length: W h, normalised. A tanh would saturate, and lose what it holds."""

    kind: str = "vector"
    narrows: ClassVar[bool] = True
    size: PositiveInt = 256
    """Length of the code."""

    def build(self, width: int) -> Bottleneck:
        return Vector(width, self.size)


class VariationalConfig(VectorConfig):
    """The code is drawn from a normal distribution, which a KL loss keeps near the standard (Bowman et al. 2016)."""

    kind: str = "variational"
    has_prior: ClassVar[bool] = True
    size: PositiveInt = 16
    anneal: float = Field(0.3, ge=0, le=1)
    """The share of the training over which the divergence's weight rises from 0 to 1."""
    free_bits: NonNegativeFloat = 0.4
    """Nats of divergence that each unit may have at no cost, on average over a batch (Kingma et al. 2016)."""

    def build(self, width: int) -> Bottleneck:
        return Variational(width, self)


@final
class Variational(Bottleneck):
    """The bottleneck of a variational autoencoder.

    The code is z = μ + σ ε with ε ~ N(0, I) in training, and μ afterwards. The loss gains β Σⱼ max(λ, KLⱼ), where β
    rises during `anneal` and λ is `free_bits`.
    """

    def __init__(self, width: int, config: VariationalConfig) -> None:
        super().__init__()
        self.config = config
        self.narrow = Linear(width, 2 * config.size)
        self.widen = Linear(config.size, width)

    def forward(self, memory: Memory, batch: Batch) -> Memory:
        mean, log_variance = in_full_precision(self.narrow(memory.summary)).chunk(2, dim=1)
        code = mean
        if self.training:
            code = mean + (log_variance / 2).exp() * torch.randn_like(mean)
            kl_by_unit = kl_divergence(mean, log_variance).mean(dim=0)
            kl = kl_by_unit.clamp(min=self.config.free_bits).sum()
            loss = ramp(0, self.config.anneal) * kl
            add_auxiliary_loss(AuxiliaryLoss("kl", loss.expand(len(mean), 1), step=0))
        summary = self.widen(batch.sources.get("code", code))
        return memory._replace(summary=summary, code=mean, log_variance=log_variance)


def kl_divergence(
    mean: Float[Tensor, "batch code"], log_variance: Float[Tensor, "batch code"]
) -> Float[Tensor, "batch code"]:
    """Return KL(N(μ, σ²) ‖ N(0, 1)) = (μ² + σ² − 1 − log σ²) / 2 for each unit of a code."""
    return (mean.square() + log_variance.exp() - 1 - log_variance) / 2


BOTTLENECKS = Registry[BottleneckConfig](BottleneckConfig, VectorConfig, VariationalConfig)
