"""From token ids to the inputs of an encoder or a decoder."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, final

import torch
from jaxtyping import Float, Int
from pydantic import Field
from torch import Tensor, nn

from seqlens.core.constants import START, UNKNOWN
from seqlens.core.hooks import NO_HOOKS, Hooks
from seqlens.core.registry import Part, Registry
from seqlens.nn.character_cnn import LONGEST_SPELLING, CharacterCNN, spell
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
    field: ClassVar[str | None] = None  # of a batch, which it reads beside the tokens

    def __init__(self, size: int, positions: Positions, dropout: float, table: nn.Embedding | None = None) -> None:
        super().__init__()
        self.size, self.table = size, table
        self.positions = positions
        self.dropout = Dropout(dropout)

    @abstractmethod
    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]: ...

    def fit_to_data(self, tokens: Sequence[str]) -> None:
        """See how each token is written, once, before training."""

    def with_field(self, vectors: Tensor, tokens: Tensor, field: Tensor) -> Tensor:
        """Better vectors, where the batch has the `field`."""
        return vectors

    def forward(
        self,
        tokens: Int[Tensor, "batch time"],
        start: int = 0,
        hooks: Hooks = NO_HOOKS,
        then: nn.Module | None = None,
        fields: Mapping[str, Tensor] | None = None,
    ) -> Float[Tensor, "batch time width"]:
        """`then` is a layer that takes each input on its own."""
        field = fields.get(self.field) if fields and self.field else None
        if then is None or field is not None:
            inputs = self._inputs(tokens, start, hooks, field)
            return inputs if then is None else then(inputs)
        batch, time = tokens.shape
        if self.size >= batch or hooks.wants("embeddings", "inputs") or self.dropout.active:
            return then(self._inputs(tokens, start, hooks))
        # With fewer tokens than examples, it is less work to run the layer on every token at every position.
        every = torch.arange(self.size, device=tokens.device)[:, None].expand(-1, time)
        entries = tokens * time + torch.arange(time, device=tokens.device)
        table = then(self._inputs(every, start, hooks)).flatten(0, 1)
        return table.index_select(0, entries.flatten()).unflatten(0, (batch, time))

    def _inputs(self, tokens: Tensor, start: int, hooks: Hooks, field: Tensor | None = None) -> Tensor:
        vectors = self.vectors(tokens)
        vectors = vectors if field is None else self.with_field(vectors, tokens, field)
        inputs = self.positions.mark_inputs(hooks("embeddings", vectors, start), start)
        return hooks("inputs", self.dropout(in_compute_type(inputs)), start)


@final
class NoInputs(TokenInputs):
    """For a stack that reads no tokens."""

    def __init__(self, size: int) -> None:
        super().__init__(size, Positions(), 0)

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        return torch.ones(*tokens.shape, 1, device=tokens.device)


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


@final
class Spelled(TokenInputs):
    """Until `fit_to_data`, a token's spelling is its id."""

    field = "spellings"
    spellings: Tensor

    def __init__(self, size: int, cnn: CharacterCNN, positions: Positions, dropout: float) -> None:
        super().__init__(size, positions, dropout)
        self.cnn = cnn
        self.register_buffer("spellings", spell(list(map(str, range(size)))))

    def fit_to_data(self, tokens: Sequence[str]) -> None:
        self.spellings.copy_(spell(tokens))
        self.cnn.learn_alphabet(self.spellings)

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        distinct, places = tokens.unique(return_inverse=True)
        return nn.functional.embedding(places, self.cnn(self.spellings[distinct]))

    def with_field(self, vectors: Tensor, tokens: Tensor, field: Int[Tensor, "batch time length"]) -> Tensor:
        spelled = (tokens == UNKNOWN) & (field[..., 0] != 0)
        return vectors.index_put((spelled,), self.cnn(field[spelled]))


class CharactersConfig(InputsConfig):
    """A CNN over each source token's characters, so unknown words differ (Kim et al. 2016). Targets are embedded."""

    kind: str = "characters"
    windows: tuple[Annotated[int, Field(ge=1, le=LONGEST_SPELLING)], ...] = Field((2, 3, 4, 5), min_length=1)
    """Characters that the filters span. They share `model.width` equally."""

    def build(self, side: Side, size: int, width: int, positions: Positions, dropout: float) -> TokenInputs:
        if side == "target":
            return EmbeddedConfig().build(side, size, width, positions, dropout)
        return Spelled(size, CharacterCNN(width, self.windows[:width]), positions, dropout)


INPUTS = Registry[InputsConfig](EmbeddedConfig, OneHotConfig, CharactersConfig)
