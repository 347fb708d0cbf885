"""Conditional encoding, which reads a second text in the light of the first (Rocktäschel et al. 2016)."""

from typing import Annotated, ClassVar, Literal, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.constants import END
from seqlens.core.hooks import NO_HOOKS, Hooks
from seqlens.models.base import Encoder, EncoderConfig, StackSpec, first_source_lengths
from seqlens.nn.attention import SCORES, Attention, AttentionConfig, ScoreConfig
from seqlens.nn.attention.additive import AdditiveConfig
from seqlens.nn.cells import CELLS, CellConfig
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.embedding import embedding_table
from seqlens.nn.linear import Linear, repeated_weights


class ConditionalEncoderConfig(EncoderConfig):
    """One cell reads the first source, and another reads the second from there (Rocktäschel et al. 2016)."""

    kind: str = "conditional"
    reads_two_sources: ClassVar[bool] = True
    cell: Annotated[CellConfig, CELLS] = LSTMConfig()
    hidden: PositiveInt = 128
    """Width of each cell's state."""
    attends: Literal["never", "last", "word-by-word"] = "word-by-word"
    """When the second cell looks back at the first source: from its last state, or at each of its tokens."""
    score: Annotated[ScoreConfig, SCORES] = AdditiveConfig()
    """The score of that attention."""
    matches: bool = False
    """Mark each token that the other source has too. The paper does not; it helps most where examples are few."""

    @model_validator(mode="after")
    def _state_can_be_handed_over(self) -> "ConditionalEncoderConfig":
        if self.cell.state_grows:
            raise ValueError(f"the state of an {self.cell.kind} grows, so it cannot be handed on. Choose another cell.")
        return self

    def describe(self) -> str:
        description = f"of two {self.cell.kind.upper()}s of {self.hidden}"
        if self.attends == "last":
            description += ", attending from the last state"
        elif self.attends == "word-by-word":
            description += ", attending word by word"
        return description

    def build(self, spec: StackSpec) -> Encoder:
        return ConditionalEncoder(self, spec)


@final
class ConditionalEncoder(Encoder):
    """Reads the first source with one cell, and the second with another that starts in the first one's last state.

    Y are the first cell's outputs and h the second's. The summary is the last h, or with attention tanh(W [r; h]).
    From the last state, r = attention(h, Y). Word by word, rₜ = attention(hₜ + U rₜ₋₁, Y) + tanh(V rₜ₋₁).
    """

    def __init__(self, config: ConditionalEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.width = config.hidden
        self.first = config.cell.build(spec.width, self.width)
        self.second = config.cell.build(spec.width, self.width)
        # One vector for the tokens that the other source lacks, and one for those that it has too.
        self.marks = embedding_table(2, spec.width) if config.matches else None

        self.attention: Attention | None = None
        if config.attends == "never":
            self.combine: nn.Module = nn.Identity()
        else:
            attention = AttentionConfig(score=config.score, heads=1, projections=False)
            self.attention = Attention(attention, self.width, self.width)
            self.combine = Linear(2 * self.width, self.width)  # W
        self.recall: Linear | None = None  # U and V
        if config.attends == "word-by-word":
            self.recall = Linear(self.width, 2 * self.width, bias=False)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        tokens = batch.sources["source"]
        mask = batch.source_mask
        batch_size, length = mask.shape
        rows = torch.arange(batch_size, device=mask.device)
        positions = torch.arange(length, device=mask.device)
        first_lengths = first_source_lengths(tokens).clamp(min=1)
        second_lengths = (mask.sum(dim=1) - first_lengths).clamp(min=1)
        in_first = positions < first_lengths[:, None]
        if self.marks is not None:
            is_shared = _in_both_sources(tokens, in_first)
            inputs = inputs + self.marks(is_shared.long()) * inputs.shape[2] ** 0.5

        longest_first = int(first_lengths.max())
        state = self.first.start(inputs.new_zeros(batch_size, self.width))
        first_states, state = self.first.read(inputs[:, :longest_first], state, first_lengths)

        # The start token opens the second source, as the paper's delimiter does.
        longest_second = int(second_lengths.max())
        second_positions = (first_lengths[:, None] + positions[:longest_second]).clamp(max=length - 1)
        second_states, _ = self.second(inputs[rows[:, None], second_positions], state)
        summary = second_states[rows, second_lengths - 1]

        weights = None
        if self.attention is not None:
            first_mask = in_first[:, :longest_first]
            if self.recall is None:
                contexts, weights = self._attend(summary[:, None], first_states, first_mask)
                last_context = contexts[:, 0]
            else:
                contexts, weights = self._attend(second_states, first_states, first_mask)
                last_context = contexts[rows, second_lengths - 1]
            summary = self.combine(torch.cat([last_context, summary], dim=1)).tanh()

        # Put both cells' states back at the positions of their tokens.
        offsets_in_second = (positions - first_lengths[:, None]).clamp(0, longest_second - 1)
        second_states = second_states[rows[:, None], offsets_in_second]
        first_states = F.pad(first_states, (0, 0, 0, length - longest_first))
        states = torch.where(in_first[..., None], first_states, second_states)
        return Memory(hooks("states", states), mask, summary, encoder_attention=weights)

    def _attend(
        self,
        queries: Float[Tensor, "batch query width"],
        keys: Float[Tensor, "batch key width"],
        mask: Bool[Tensor, "batch key"],
    ) -> tuple[Float[Tensor, "batch query width"], Float[Tensor, "batch query key"]]:
        """Attend from each query in turn, and return each one's r and its weights."""
        assert self.attention is not None
        key_values = self.attention.key_values(keys, mask[:, None, None], NO_HOOKS)
        zeros = torch.zeros_like(queries[:, :1])
        context = zeros
        contexts = []
        weights = []
        with repeated_weights():
            for query in queries.split(1, dim=1):
                to_query = carried = zeros
                if self.recall is not None:
                    to_query, carried = self.recall(context).chunk(2, dim=2)
                attended = self.attention(query + to_query, key_values, NO_HOOKS, need_weights=True)
                context = attended.context + carried.tanh()
                contexts.append(context)
                weights.append(attended.weights[:, 0])
        return torch.cat(contexts, dim=1), torch.cat(weights, dim=1)


def _in_both_sources(tokens: Tensor, in_first: Tensor) -> Tensor:
    """Say for each ordinary token, [batch, source], whether the example's other source has it too."""
    same_token = tokens[:, :, None] == tokens[:, None]
    other_source = in_first[:, :, None] != in_first[:, None]
    return (same_token & other_source).any(dim=2) & (tokens > END)
