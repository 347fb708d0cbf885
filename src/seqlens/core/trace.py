"""The record of one teacher-forced pass over a batch. The analyses see this and nothing else of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.core.hooks import Site
from seqlens.core.words import Token, prefix_words


@dataclass(frozen=True)
class Tokens:
    """A batch of token sequences. The tensors are padded on the right, and the lists leave the padding out."""

    ids: Int[Tensor, "batch time"]
    mask: Bool[Tensor, "batch time"]  # true where there is a token
    special: Bool[Tensor, "batch time"]
    prefix: Bool[Tensor, "batch time"]  # true for the tokens of the model's prefix, once `Trace.with_prefix` has run
    labels: list[list[str]]
    words: list[list[int]]
    # For sound, this is the length of one frame. The model may then attend beyond the mask, to its silent padding.
    seconds: float | None = None

    @staticmethod
    def of(rows: Sequence[Sequence[Token]], padding: int = 0, seconds: float | None = None) -> "Tokens":
        """Batch some sequences, filling the shorter ones with the id `padding`."""
        lengths = [len(row) for row in rows]
        longest = max(lengths)
        filler = Token(padding, "")
        padded = [[*row] + [filler] * (longest - len(row)) for row in rows]
        return Tokens(
            ids=torch.tensor([[token.id for token in row] for row in padded], dtype=torch.long),
            mask=torch.arange(longest) < torch.tensor(lengths)[:, None],
            special=torch.tensor([[token.special for token in row] for row in padded], dtype=torch.bool),
            prefix=torch.zeros(len(rows), longest, dtype=torch.bool),
            labels=[[token.label for token in row] for row in rows],
            words=[[token.word for token in row] for row in rows],
            seconds=seconds,
        )

    def rows(self) -> list[list[Token]]:
        """Return the sequences without their padding."""
        columns = zip(self.ids.tolist(), self.labels, self.words, self.special.tolist(), strict=True)
        return [list(map(Token, *parts)) for parts in columns]

    @property
    def ordinary(self) -> Bool[Tensor, "batch time"]:
        """The mask of the example's own tokens, which are not padding, special tokens or the prefix."""
        return self.mask & ~self.special & ~self.prefix


@dataclass(frozen=True)
class AttentionTrace:
    """What the attention heads of one layer computed."""

    site: Site
    layer: int
    queries: Float[Tensor, "batch head query width"]  # any scaling of the scores is folded into these
    keys: Float[Tensor, "batch head key width"]
    values: Float[Tensor, "batch head key value_width"]
    bias: Float[Tensor, "#batch #head query key"] | None
    mask: Bool[Tensor, "#batch #head #query key"]  # true for the keys that each query may see
    scores: Float[Tensor, "batch head query key"]  # before masking
    weights: Float[Tensor, "batch head query key"]
    bilinear: bool  # whether scores = queries · keys + bias
    softmax: bool  # whether the weights are the softmax of the masked scores
    frequencies: Float[Tensor, " pair"] | None = None  # of rotary positions, as in `Operands`
    # Unless the score is bilinear: computes the scores of other queries and keys of the same shapes.
    rescore: Callable[[Tensor, Tensor], Tensor] | None = None


@dataclass(frozen=True)
class Trace:
    """The tokens, attention and states of one batch. All tensors are on the CPU.

    At step s, the decoder reads `decoder_inputs[s]` and predicts `outputs[s]`. A decoder without an encoder has a
    `source` of no tokens. An encoder without a decoder has no `decoder_inputs`, and its `outputs` are its source.
    """

    indices: list[int]  # for each row, its index among the examples that were traced
    source: Tokens
    decoder_inputs: Tokens
    outputs: Tokens
    attention: list[AttentionTrace]
    encoder_states: Float[Tensor, "batch source encoder_width"] | None = None
    decoder_states: Float[Tensor, "batch target decoder_width"] | None = None

    def with_prefix(self, prefix: str) -> "Trace":
        """Return the trace with the tokens of `prefix`, which stands before every source, marked as such."""
        word_count = prefix_words(prefix)
        if not word_count:
            return self
        is_prefix = self.source.prefix.clone()
        for row, words in enumerate(self.source.words):
            is_prefix[row, : len(words)] = torch.tensor([0 <= word < word_count for word in words])
        return replace(self, source=replace(self.source, prefix=is_prefix))


class ForcedScores(NamedTuple):
    """How a model scored the targets of one batch under teacher forcing."""

    indices: list[int]  # for each row, its index among the examples that were scored
    log_probs: Float[Tensor, "batch target"]  # of each target token, or 0 where the token is not scored
    choices: Int[Tensor, "batch target"]  # the token that the model would have chosen
    scored: Bool[Tensor, "batch target"]  # true for the tokens that are neither padding nor a prompt
    targets: Int[Tensor, "batch target"]  # the token that it should have chosen


@dataclass(frozen=True)
class Readouts:
    """The linear maps from a decoder's state and attention context to the logit of each token that it can output.

    Where `exact`, logits = of_state · state + of_context · context + a constant. Otherwise the output is not linear,
    and the maps are its slopes around the model's usual states.
    """

    ids: Int[Tensor, " token"]
    labels: list[str]
    ordinary: Bool[Tensor, " token"]  # true for the tokens that stand for text, unlike the end token
    of_context: Float[Tensor, "token value_width"] | None  # reads the concatenated heads of the top cross-attention
    of_state: Float[Tensor, "token state_width"] | None  # reads the decoder's state, and is given only where `exact`
    exact: bool
