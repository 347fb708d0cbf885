"""What every output layer does."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.registry import Part


class Readout(NamedTuple):
    """All that an output layer may use. In a beam, each example has several rows of `states` and `attention`."""

    states: Float[Tensor, "rows target width"]
    attention: Float[Tensor, "rows target source"] | None
    memory: Memory
    source: Int[Tensor, "batch source"]


class Loss(NamedTuple):
    """Sums over the batch. The trainer adds up `terms` and logs each; `nll` is for the log alone."""

    terms: dict[str, Tensor]
    nll: Float[Tensor, ""]


class Output(nn.Module, ABC):
    needs_attention: ClassVar[bool] = False

    @abstractmethod
    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]: ...

    @abstractmethod
    def loss(self, readout: Readout, batch: Batch, label_smoothing: float) -> Loss: ...


class OutputConfig(Part, ABC):
    @abstractmethod
    def build(self, table: nn.Embedding) -> Output:
        """`table` has a row for each target token. It is the decoder's own where the embeddings are tied."""
