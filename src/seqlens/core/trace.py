"""The record of one forced pass over a batch. The analyses see this and nothing else of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.core.hooks import Site
from seqlens.core.words import NO_WORD, prefix_words


class Token(NamedTuple):
    id: int
    label: str  # as a reader should see it
    word: int = NO_WORD  # which of the text's whitespace-separated words it belongs to
    special: bool = False  # a marker such as the end token, which stands for no text


@dataclass(frozen=True)
class Tokens:
    """Sequences padded on the right. The lists leave the padding out."""

    ids: Int[Tensor, "batch time"]
    mask: Bool[Tensor, "batch time"]
    special: Bool[Tensor, "batch time"]
    prefix: Bool[Tensor, "batch time"]  # the tokens of --prefix, once `with_prefix` has marked them
    labels: list[list[str]]
    words: list[list[int]]
    # For sound: the length of one frame. The model may then attend beyond the mask, to the silence that it pads with.
    seconds: float | None = None

    @staticmethod
    def of(rows: Sequence[Sequence[Token]], padding: int = 0, seconds: float | None = None) -> "Tokens":
        lengths = torch.tensor([len(row) for row in rows])
        padded = [[*row, *[Token(padding, "")] * (int(lengths.max()) - len(row))] for row in rows]
        return Tokens(
            ids=torch.tensor([[token.id for token in row] for row in padded]),
            mask=torch.arange(len(padded[0])) < lengths[:, None],
            special=torch.tensor([[token.special for token in row] for row in padded]),
            prefix=torch.zeros(len(rows), len(padded[0]), dtype=torch.bool),
            labels=[[token.label for token in row] for row in rows],
            words=[[token.word for token in row] for row in rows],
            seconds=seconds,
        )

    @property
    def ordinary(self) -> Bool[Tensor, "batch time"]:
        """The tokens that are the example's own."""
        return self.mask & ~self.special & ~self.prefix


@dataclass(frozen=True)
class AttentionTrace:
    """The heads of one layer. Where `bilinear`, scores = queries · keys + bias: any scale is in the queries."""

    site: Site
    layer: int
    queries: Float[Tensor, "batch head query width"]
    keys: Float[Tensor, "batch head key width"]
    values: Float[Tensor, "batch head key value_width"]
    bias: Float[Tensor, "#batch #head query key"] | None
    mask: Bool[Tensor, "#batch #head #query key"]  # the keys that each query may see
    scores: Float[Tensor, "batch head query key"]  # before masking
    weights: Float[Tensor, "batch head query key"]
    bilinear: bool
    softmax: bool  # whether the weights are the softmax of the masked scores


@dataclass(frozen=True)
class Trace:
    """Decoder step s reads `decoder_inputs[s]` and predicts `outputs[s]`. All tensors are on the CPU."""

    indices: list[int]  # which of the given examples the rows are
    source: Tokens
    decoder_inputs: Tokens
    outputs: Tokens
    attention: list[AttentionTrace]
    encoder_states: Float[Tensor, "batch source encoder_width"] | None = None
    decoder_states: Float[Tensor, "batch target decoder_width"] | None = None

    def with_prefix(self, prefix: str) -> "Trace":
        """Marks the words that stand before every source."""
        if not (count := prefix_words(prefix)):
            return self
        marked = self.source.prefix.clone()
        for row, words in enumerate(self.source.words):
            marked[row, : len(words)] = torch.tensor([0 <= word < count for word in words])
        return replace(self, source=replace(self.source, prefix=marked))


class ForcedScores(NamedTuple):
    """What a model made of the targets of one batch."""

    indices: list[int]
    log_probs: Float[Tensor, "batch target"]  # of each target token; 0 where it is not scored
    choices: Int[Tensor, "batch target"]  # the token that the model would have chosen
    scored: Bool[Tensor, "batch target"]  # neither padding nor a prompt


@dataclass(frozen=True)
class Readouts:
    """A row for each token that can be output. Unless `exact`, these are slopes around the model's usual states."""

    ids: Int[Tensor, " token"]
    labels: list[str]
    ordinary: Tensor  # which rows stand for text, unlike the end token
    of_context: Float[Tensor, "token value_width"] | None  # reads the top cross-attention's heads, side by side
    of_state: Float[Tensor, "token state_width"] | None  # reads the decoder's state; given only where `exact`
    exact: bool  # logits = of_state · state + of_context · context + a constant
