"""Input layers, which turn token ids into the vectors that an encoder or a decoder reads."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self, final

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from seqlens.core import fast_paths
from seqlens.core.constants import START, UNKNOWN
from seqlens.core.hooks import NO_HOOKS, Hooks
from seqlens.core.registry import Part, Registry
from seqlens.nn.character_cnn import LONGEST_SPELLING, CharacterCNN, spell
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import in_compute_type
from seqlens.nn.positions import Positions
from seqlens.nn.vocabulary_growth import Growth, inherit_tensors

Side = Literal["source", "target"]


def embedding_table(size: int, width: int) -> nn.Embedding:
    """Make an embedding whose rows have about unit length, which suits an output layer that shares them."""
    table = nn.Embedding(size, width)
    nn.init.normal_(table.weight, std=width**-0.5)
    return table


class TokenInputs(nn.Module, ABC):
    """The base class of input layers. It gives each token a vector, adds its position, and applies dropout.

    To add one, define `vectors`, and register an `InputsConfig` that builds it in `INPUTS`.

    Args:
        size: The number of tokens in the vocabulary.
        positions: What marks each vector with its position.
        dropout: The rate of dropout on the result.
        table: The layer's embedding, if it has one that the output layer or the other side may share.

    Attributes:
        field: The name of a field of the batch that the layer reads beside the tokens, in `with_field`.
    """

    table: nn.Embedding | None
    field: ClassVar[str | None] = None

    def __init__(self, size: int, positions: Positions, dropout: float, table: nn.Embedding | None = None) -> None:
        super().__init__()
        self.size = size
        self.table = table
        self.positions = positions
        self.dropout = Dropout(dropout)

    @abstractmethod
    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        """Return the vector of each token id. It must depend on neither the token's position nor its neighbours."""

    def fit_to_data(self, tokens: Sequence[str]) -> None:
        """Fill buffers from the text of each token, in the order of the ids.

        This is called once before training, for the source's layer only. Buffers are saved with the weights.
        """

    def inherit(self, base: Self, growth: Growth) -> None:
        """Take over what the same layer has learned for a smaller vocabulary. This follows `fit_to_data`."""
        inherit_tensors(self, base, growth)

    def with_field(self, vectors: Tensor, tokens: Tensor, field: Tensor) -> Tensor:
        """Refine the vectors with the batch's field that `self.field` names. It is called only if the batch has that.

        Args:
            vectors: What `vectors` returned, [batch, time, width].
            tokens: The token ids, [batch, time].
            field: The field's tensor, [batch, ...].

        Returns:
            The new vectors, [batch, time, width].
        """
        return vectors

    def forward(
        self,
        tokens: Int[Tensor, "batch time"],
        start: int = 0,
        hooks: Hooks = NO_HOOKS,
        tokenwise: nn.Module | None = None,
        fields: Mapping[str, Tensor] | None = None,
    ) -> Float[Tensor, "batch time width"]:
        """Turn token ids into the inputs of an encoder or a decoder.

        Args:
            tokens: The token ids.
            start: The position of the first token, which is above 0 only while decoding step by step.
            hooks: They see the `embeddings` before positions are added, and the `inputs` after dropout.
            tokenwise: A layer to apply last, which takes each vector on its own. See `Stack.tokenwise`.
            fields: The batch's source fields.
        """
        field = None
        if fields and self.field:
            field = fields.get(self.field)
        if tokenwise is None:
            return self._embed(tokens, start, hooks, field)

        few_tokens = self.size < len(tokens)
        rows_may_differ = field is not None or self.dropout.active or hooks.wants("embeddings", "inputs")
        if few_tokens and not rows_may_differ and fast_paths.take("token-table"):
            return self._embed_from_table(tokens, start, hooks, tokenwise)
        return tokenwise(self._embed(tokens, start, hooks, field))

    def _embed(self, tokens: Tensor, start: int, hooks: Hooks, field: Tensor | None = None) -> Tensor:
        vectors = self.vectors(tokens)
        if field is not None:
            vectors = self.with_field(vectors, tokens, field)
        vectors = hooks("embeddings", vectors, start)
        inputs = self.positions.mark_inputs(vectors, start)
        inputs = self.dropout(in_compute_type(inputs))
        return hooks("inputs", inputs, start)

    def _embed_from_table(self, tokens: Tensor, start: int, hooks: Hooks, tokenwise: nn.Module) -> Tensor:
        """Run the layer on every token at every position, which is less work if there are more examples than tokens."""
        batch, time = tokens.shape
        all_tokens = torch.arange(self.size, device=tokens.device)[:, None].expand(-1, time)
        table = tokenwise(self._embed(all_tokens, start, hooks)).flatten(0, 1)
        indices = tokens * time + torch.arange(time, device=tokens.device)
        return table.index_select(0, indices.flatten()).unflatten(0, (batch, time))


class InputsConfig(Part, ABC):
    """The base class for the settings of an input layer, `model.inputs`.

    Attributes:
        can_grow: Whether fine-tuning may add tokens to the vocabulary.
    """

    can_grow: ClassVar[bool] = True

    def width_for(self, size: int, width: int) -> int:
        """Return the width of the vectors for a vocabulary of `size` tokens, if the stack asks for `width`."""
        return width

    @abstractmethod
    def build(self, side: Side, size: int, width: int, positions: Positions, dropout: float) -> TokenInputs:
        """Make the input layer of one side.

        Args:
            side: Whether the layer feeds the encoder or the decoder.
            size: The number of tokens in that side's vocabulary.
            width: The width of the vectors, from `width_for`.
            positions: To be passed on to `TokenInputs`.
            dropout: To be passed on to `TokenInputs`.
        """


@final
class NoInputs(TokenInputs):
    """The input layer of a stack that reads no tokens. Every vector is a single 1."""

    def __init__(self, size: int) -> None:
        super().__init__(size, Positions(), dropout=0)

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        return torch.ones(*tokens.shape, 1, device=tokens.device)


@final
class Embedded(TokenInputs):
    """The usual input layer: a row of an embedding table, times `scale` · √width. Its entries are about `scale`."""

    table: nn.Embedding

    def __init__(self, size: int, positions: Positions, dropout: float, table: nn.Embedding, scale: float) -> None:
        super().__init__(size, positions, dropout, table)
        self.scale = scale
        self.factor = scale * table.embedding_dim**0.5

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        return self.table(tokens) * self.factor


class EmbeddedConfig(InputsConfig):
    """A learned vector for each token."""

    kind: str = "embedded"
    scale: PositiveFloat = 1.0
    """The size of a vector's entries at the start. Below 1, the random vectors of rare words disturb a model less."""

    def build(self, side: Side, size: int, width: int, positions: Positions, dropout: float) -> TokenInputs:
        return Embedded(size, positions, dropout, embedding_table(size, width), self.scale)


@final
class OneHot(TokenInputs):
    """One-hot inputs. The start token stands for no token in particular, so it is spread evenly over all of them."""

    def __init__(self, size: int, width: int, positions: Positions, dropout: float) -> None:
        super().__init__(size, positions, dropout)
        self.width = width

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        ids = tokens[..., None]
        columns = torch.arange(self.width, device=tokens.device)
        uniform = (columns < self.size) / self.size
        return torch.where(ids == START, uniform, ids == columns)


class OneHotConfig(InputsConfig):
    """A unit vector for each token, padded with zeros to a multiple of `model.width`. For small vocabularies."""

    kind: str = "one-hot"
    can_grow: ClassVar[bool] = False  # the layers above have a column for each id

    def width_for(self, size: int, width: int) -> int:
        return width * math.ceil(size / width)

    def build(self, side: Side, size: int, width: int, positions: Positions, dropout: float) -> TokenInputs:
        return OneHot(size, width, positions, dropout)


@final
class Spelled(TokenInputs):
    """Inputs that a CNN computes from each token's characters. Until `fit_to_data`, a token is spelled as its id."""

    field = "spellings"
    spellings: Tensor

    def __init__(self, size: int, cnn: CharacterCNN, positions: Positions, dropout: float) -> None:
        super().__init__(size, positions, dropout)
        self.cnn = cnn
        self.register_buffer("spellings", spell([str(token) for token in range(size)]))

    def fit_to_data(self, tokens: Sequence[str]) -> None:
        self.spellings.copy_(spell(tokens))
        self.cnn.learn_alphabet(self.spellings)

    def inherit(self, base: Self, growth: Growth) -> None:
        self.positions.load_state_dict(base.positions.state_dict())
        self.cnn.inherit(base.cnn)

    def vectors(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time width"]:
        distinct, indices = tokens.unique(return_inverse=True)
        return F.embedding(indices, self.cnn(self.spellings[distinct]))

    def with_field(self, vectors: Tensor, tokens: Tensor, field: Int[Tensor, "batch time length"]) -> Tensor:
        """Give each unknown token the vector of its own spelling, where the batch has that."""
        is_spelled = (tokens == UNKNOWN) & (field[..., 0] != 0)
        return vectors.index_put((is_spelled,), self.cnn(field[is_spelled]))


class CharactersConfig(InputsConfig):
    """A CNN over each source token's characters, so unknown words differ (Kim et al. 2016). Targets are embedded."""

    kind: str = "characters"
    windows: tuple[Annotated[int, Field(ge=1, le=LONGEST_SPELLING)], ...] = Field((2, 3, 4, 5), min_length=1)
    """How many characters each group of filters spans. The groups share `model.width` equally."""

    def build(self, side: Side, size: int, width: int, positions: Positions, dropout: float) -> TokenInputs:
        if side == "target":
            return EmbeddedConfig().build(side, size, width, positions, dropout)
        windows = self.windows[:width]  # each needs at least one filter
        return Spelled(size, CharacterCNN(width, windows), positions, dropout)


INPUTS = Registry[InputsConfig](EmbeddedConfig, OneHotConfig, CharactersConfig)
