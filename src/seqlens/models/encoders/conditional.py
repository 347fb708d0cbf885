"""A second text, read in the light of the first (Rocktäschel et al. 2016)."""

from typing import Annotated, ClassVar, Literal, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.constants import END
from seqlens.core.hooks import NO_HOOKS, Hooks
from seqlens.models.base import Encoder, EncoderConfig, StackSpec, sizes_of_first
from seqlens.nn.attention import SCORES, Attention, AttentionConfig, ScoreConfig
from seqlens.nn.attention.additive import AdditiveConfig
from seqlens.nn.cells import CELLS, CellConfig
from seqlens.nn.cells.base import run_to_ends
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.embedding import embedding_table
from seqlens.nn.linear import Linear, repeated_weights


class ConditionalEncoderConfig(EncoderConfig):
    """One cell reads the first source, and another reads the second from there (Rocktäschel et al. 2016)."""

    kind: str = "conditional"
    reads_two: ClassVar[bool] = True
    cell: Annotated[CellConfig, CELLS] = LSTMConfig()
    hidden: PositiveInt = 128
    attends: Literal["never", "last", "word-by-word"] = "word-by-word"
    """When the second cell looks back at the first source: from its last state, or at each of its tokens."""
    score: Annotated[ScoreConfig, SCORES] = AdditiveConfig()
    matches: bool = False
    """Mark each token that the other source has too. The paper does not; it helps most where examples are few."""

    @model_validator(mode="after")
    def _state_can_be_handed_over(self) -> "ConditionalEncoderConfig":
        if self.cell.state_grows:
            raise ValueError(f"the state of an {self.cell.kind} grows, so it cannot be handed on. Choose another cell.")
        return self

    def describe(self) -> str:
        encoder_attention = {
            "never": "",
            "last": ", attending from the last state",
            "word-by-word": ", attending word by word",
        }
        return f"of two {self.cell.kind.upper()}s of {self.hidden}{encoder_attention[self.attends]}"

    def build(self, spec: StackSpec) -> Encoder:
        return ConditionalEncoder(self, spec)


@final
class ConditionalEncoder(Encoder):
    """Y are the first cell's outputs and h the second's. The summary is the last h, or with attention tanh(W [r; h]).

    From the last state, r = attention(h, Y). Word by word, rₜ = attention(hₜ + U rₜ₋₁, Y) + tanh(V rₜ₋₁).
    """

    def __init__(self, config: ConditionalEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.width = hidden = config.hidden
        self.first, self.second = (config.cell.build(spec.width, hidden) for _ in range(2))
        self.marks = embedding_table(2, spec.width) if config.matches else None
        attends, attention = config.attends != "never", AttentionConfig(score=config.score, heads=1, projections=False)
        self.attention = Attention(attention, hidden, hidden) if attends else None
        self.combine = Linear(2 * hidden, hidden) if attends else nn.Identity()
        self.recall = Linear(hidden, 2 * hidden, bias=False) if config.attends == "word-by-word" else None

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        tokens, mask = batch.sources["source"], batch.source_mask
        steps, rows = (torch.arange(n, device=mask.device) for n in (mask.shape[1], len(mask)))
        firsts = sizes_of_first(tokens).clamp(min=1)
        seconds, in_first = (mask.sum(dim=1) - firsts).clamp(min=1), steps < firsts[:, None]
        if self.marks:
            across = (tokens[:, :, None] == tokens[:, None]) & (in_first[:, :, None] != in_first[:, None])
            inputs = inputs + self.marks((across.any(dim=2) & (tokens > END)).long()) * inputs.shape[2] ** 0.5

        start = self.first.start(inputs.new_zeros(len(inputs), self.width))
        earlier, state = run_to_ends(self.first, inputs[:, : int(firsts.max())], start, firsts)
        # The start token opens the second source, as the paper's delimiter does.
        places = (firsts[:, None] + steps[: int(seconds.max())]).clamp(max=len(steps) - 1)
        later = self.second(inputs[rows[:, None], places], state)[0]
        summary, encoder_attention = later[rows, seconds - 1], None
        if self.attention:
            queries = later if self.recall else summary[:, None]
            found, encoder_attention = self._attend(queries, earlier, in_first[:, : earlier.shape[1]])
            summary = self.combine(torch.cat([found[rows, seconds - 1 if self.recall else 0], summary], dim=1)).tanh()

        in_place = later[rows[:, None], (steps - firsts[:, None]).clamp(0, later.shape[1] - 1)]
        states = torch.where(in_first[..., None], F.pad(earlier, (0, 0, 0, len(steps) - earlier.shape[1])), in_place)
        return Memory(hooks("states", states), mask, summary, encoder_attention=encoder_attention)

    def _attend(
        self,
        queries: Float[Tensor, "batch look width"],
        keys: Float[Tensor, "batch key width"],
        mask: Bool[Tensor, "batch key"],
    ) -> tuple[Float[Tensor, "batch look width"], Float[Tensor, "batch look key"]]:
        assert self.attention is not None
        source = self.attention.read(keys, mask[:, None, None], NO_HOOKS)
        found, weights = [torch.zeros_like(queries[:, :1])], []
        with repeated_weights():
            for query in queries.split(1, dim=1):
                to_query, kept = self.recall(found[-1]).chunk(2, dim=2) if self.recall else (found[0], found[0])
                attended = self.attention(query + to_query, source, NO_HOOKS, need_weights=True)
                found.append(attended.context + kept.tanh())
                weights.append(attended.weights[:, 0])
        return torch.cat(found[1:], dim=1), torch.cat(weights, dim=1)
