"""The base classes of encoders and decoders, which are together called stacks, and helpers that several of them use."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.constants import PAD, START
from seqlens.core.hooks import Hooks
from seqlens.core.registry import Part
from seqlens.core.steppable import Tree
from seqlens.nn.attention import AttentionConfig
from seqlens.nn.positions import Positions


@dataclass(frozen=True)
class StackSpec:
    """What the rest of the model decides for an encoder or a decoder.

    Attributes:
        width: The width of the stack's input vectors.
        dropout: The rate of dropout, `model.dropout`.
        positions: The position encoding. The inputs already have it; a stack passes it on only to its self-attention.
        needs_last_state: Whether the decoder goes on from the encoder's last state, `Memory.last`.
    """

    width: int
    dropout: float
    positions: Positions
    needs_last_state: bool = False


class Stack(nn.Module, ABC):
    """What encoders and decoders have in common.

    Attributes:
        width: The width of the output states. Every stack must set this.
        input_width: The width of the inputs that `forward` gets. Only a decoder whose `tokenwise` layer changes the
            width needs to set this.
    """

    width: int
    input_width: int | None = None

    def tokenwise(self) -> nn.Module | None:
        """Return the stack's first layer, if that takes each input vector on its own.

        The input layer then runs it, which is much quicker with a small vocabulary, and `forward` gets its output.
        """
        return None


class Encoder(Stack):
    """The base class of encoders.

    To add one, set `width`, define `forward`, and register an `EncoderConfig` that builds it in `ENCODERS`.
    """

    @abstractmethod
    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        """Encode a batch of sources. An example's result must depend on neither its padding nor the other examples.

        Args:
            inputs: A vector of `StackSpec.width` for each source token, padded on the right.
            batch: The examples. `batch.source_mask`, [batch, source], is True at the real tokens.
            hooks: Pass the top states through `hooks("states", states)`, so that they can be traced and edited. Give
                the self-attention of layer n `hooks.at("encoder", n)`.

        Returns:
            A `Memory` with the `states`, [batch, source, self.width], their `mask`, and a `summary` of each source,
            [batch, self.width].
        """


class DecoderOutput(NamedTuple):
    """What a decoder returns for some consecutive steps.

    Attributes:
        states: The vectors from which the output layer predicts each next token.
        attention: The weights of the top cross-attention, averaged over its heads. It is None unless `need_attention`
            asked for it and the decoder has attention.
        state: The decoder's state after the last of these steps.
    """

    states: Float[Tensor, "rows time width"]
    attention: Float[Tensor, "rows time source"] | None
    state: Tree


class Decoder(Stack):
    """The base class of decoders.

    To add one, set `width`, define `start` and `forward`, and register a `DecoderConfig` that builds it in `DECODERS`.

    The context and the state are batch-first tensors, nested in tuples, lists or dicts. In a beam search the context
    keeps one row for each example, while the inputs and the state have several neighbouring rows, one for each
    hypothesis. `Attention` deals with that by itself; for other tensors of the context there is `repeat_for_rows`.
    """

    @abstractmethod
    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        """Prepare to decode a batch of sources.

        Args:
            memory: The encoder's output.
            hooks: Give the cross-attention of layer n `hooks.at("cross", n)`.

        Returns:
            The context, which stays the same at every step, such as the attention's keys, and the first state.
        """

    @abstractmethod
    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> DecoderOutput:
        """Read some consecutive steps: a whole target in training, or one token in a search, with the same results.

        Args:
            inputs: A vector of `StackSpec.width` for each token that is read, beginning with the start token.
            context: The context from `start`.
            state: The state from `start` or from the call before. It must not be changed in place.
            step: The position of the first of the inputs.
            hooks: Pass the top hidden states through `hooks("states", states, step)`, and give the cross-attention of
                layer n `hooks.at("cross", n)`.
            need_attention: Whether the result must have the attention's weights.

        Returns:
            The outputs, [rows, time, self.width], the attention and the next state.
        """


class StackConfig(Part, ABC):
    """What the settings of encoders and of decoders have in common.

    Attributes:
        needs_positions: The stack has no other sense of order, so by default it gets sinusoidal positions.
        reads_tokens: If False, the stack has no embedding, and each of its input vectors is a single 1.
    """

    needs_positions: ClassVar[bool] = False
    reads_tokens: ClassVar[bool] = True

    @property
    def self_attention(self) -> AttentionConfig | None:
        """The settings of the stack's self-attention, if it has any."""
        return None

    def input_width(self, width: int) -> int:
        """Return the width of the input vectors that the stack wants, given `model.width`."""
        return width

    @abstractmethod
    def describe(self) -> str:
        """Return a few words for the user that can follow "encoder" or "decoder", such as "2-layer LSTM of 256"."""


class EncoderConfig(StackConfig):
    """The base class for the settings of an encoder, `model.encoder`.

    Attributes:
        reads_two_sources: The encoder tells two sources apart, and puts what it finds in its summary. Other
            encoders read the two as one text.
    """

    reads_two_sources: ClassVar[bool] = False

    @property
    def needs_supports(self) -> bool:
        """Whether training needs the supporting facts of each example, in the batch's field `supports`."""
        return False

    @abstractmethod
    def build(self, spec: StackSpec) -> Encoder:
        """Make the encoder."""


class DecoderConfig(StackConfig):
    """The base class for the settings of a decoder, `model.decoder`."""

    @property
    def has_attention(self) -> bool:
        """Whether the decoder attends to the source."""
        return True

    @property
    def attending_layers(self) -> int:
        """The number of layers that have cross-attention."""
        return int(self.has_attention)

    @property
    def reads_summary(self) -> bool:
        """Whether the decoder reads `Memory.summary`, which is all that a bottleneck changes."""
        return not self.continues_encoder

    @property
    def continues_encoder(self) -> bool:
        """Whether the decoder's first state is the encoder's last."""
        return False

    def check_encoder(self, encoder: EncoderConfig) -> None:
        """Raise a ValueError, with the reason, if the decoder cannot work with this encoder."""

    @abstractmethod
    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        """Make the decoder.

        Args:
            spec: The width of its inputs, its dropout and its positions.
            attention: The settings of its cross-attention, for `build_attention`.
            memory_width: The width of the encoder's states and of its summary.
        """


def average_heads(weights: Tensor | None, need_attention: bool) -> Tensor | None:
    """Turn an attention's weights, [rows, head, time, source], into `DecoderOutput.attention`."""
    if weights is None or not need_attention:
        return None
    return weights.mean(dim=1)


def first_source_lengths(tokens: Int[Tensor, "batch source"]) -> Int[Tensor, " batch"]:
    """Count the tokens before the start token that opens a second source, or without one, before the end token."""
    before_second_source = ((tokens == START).cumsum(dim=1) == 0).sum(dim=1)
    before_end = (tokens != PAD).sum(dim=1) - 1
    return torch.minimum(before_second_source, before_end)


def masked_mean(
    states: Float[Tensor, "batch time width"], mask: Bool[Tensor, "batch time"]
) -> Float[Tensor, "batch width"]:
    """Return the mean of the states over the positions where the mask is True."""
    weights = (mask / mask.sum(dim=1, keepdim=True)).to(states.dtype)
    return (weights[:, None] @ states)[:, 0]


def masked_max(
    states: Float[Tensor, "batch time width"], mask: Bool[Tensor, "batch time"]
) -> Float[Tensor, "batch width"]:
    """Return the maximum of each coordinate over the positions where the mask is True."""
    return states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)


POOLS = {"mean": masked_mean, "max": masked_max}
