"""From token ids to the inputs of an encoder or a decoder."""

import math
from abc import ABC, abstractmethod
from typing import Literal, final

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.probe import NO_PROBE, Probe
from seqlens.core.registry import Part, Registry
from seqlens.core.special import START
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import in_compute_type
from seqlens.nn.positions import Positions

Side = Literal["source", "target"]


def embedding_table(size: int, width: int) -> nn.Embedding:
    """Rows of about unit length, which suits an output layer that shares them."""
    table = nn.Embedding(size, width)
    nn.init.normal_(table.weight, std=width**-0.5)
    return table


class TokenInputs(nn.Module, ABC):
    """A vector for each of `size` tokens, marked with its position."""

    table: nn.Embedding | None  # what an output layer can share

    def __init__(self, size: int, positions: Positions, dropout: float, table: nn.Embedding | None = None) -> None:
        super().__init__()
        self.size, self.table = size, table
        self.positions = positions
        self.dropout = Dropout(dropout)

    @abstractmethod
    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]: ...

    def forward(
        self, tokens: Int[Tensor, "batch time"], start: int = 0, probe: Probe = NO_PROBE, then: nn.Module | None = None
    ) -> Float[Tensor, "batch time width"]:
        """`then` is a layer that takes each input on its own."""
        if then is None:
            return self._inputs(tokens, start, probe)
        batch, time = tokens.shape
        if self.size >= batch or probe.wants("embeddings", "inputs") or (self.training and self.dropout.threshold):
            return then(self._inputs(tokens, start, probe))
        # With fewer tokens than examples, it is less work to run the layer on every token at every position.
        every = torch.arange(self.size, device=tokens.device)[:, None].expand(-1, time)
        entries = tokens * time + torch.arange(time, device=tokens.device)
        table = then(self._inputs(every, start, probe)).flatten(0, 1)
        return table.index_select(0, entries.flatten()).unflatten(0, (batch, time))

    def _inputs(self, tokens: Tensor, start: int, probe: Probe) -> Tensor:
        inputs = self.positions.mark_inputs(probe("embeddings", self.vectors(tokens), start), start)
        return probe("inputs", self.dropout(in_compute_type(inputs)), start)


class InputsConfig(Part, ABC):
    def width_for(self, size: int, width: int) -> int:
        """The width of the vectors of `size` tokens, given `model.width`."""
        return width

    @abstractmethod
    def build(self, side: Side, size: int, width: int, positions: Positions, dropout: float) -> TokenInputs: ...


@final
class Embedded(TokenInputs):
    table: nn.Embedding

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        return self.table(tokens) * self.table.embedding_dim**0.5


class EmbeddedConfig(InputsConfig):
    """A learned vector for each token."""

    kind: str = "embedded"

    def build(self, side: Side, size: int, width: int, positions: Positions, dropout: float) -> TokenInputs:
        return Embedded(size, positions, dropout, embedding_table(size, width))


@final
class OneHot(TokenInputs):
    """The start token stands for no token in particular, so it is spread evenly over all of them."""

    def __init__(self, size: int, width: int, positions: Positions, dropout: float) -> None:
        super().__init__(size, positions, dropout)
        self.width = width

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        places, each = torch.arange(self.width, device=tokens.device), tokens[..., None]
        return torch.where(each == START, (places < self.size) / self.size, each == places)


class OneHotConfig(InputsConfig):
    """A unit vector for each token, padded with zeros to a multiple of `model.width`. For small vocabularies."""

    kind: str = "one-hot"

    def width_for(self, size: int, width: int) -> int:
        return width * math.ceil(size / width)

    def build(self, side: Side, size: int, width: int, positions: Positions, dropout: float) -> TokenInputs:
        return OneHot(size, width, positions, dropout)


INPUTS = Registry[InputsConfig](EmbeddedConfig, OneHotConfig)
