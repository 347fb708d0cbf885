"""The decoder that first attends and then steps (Bahdanau et al. 2015, appendix A.2.2)."""

from typing import Annotated, NamedTuple, cast, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import Decoder, DecoderConfig, DecoderOutput, StackSpec
from seqlens.nn.attention import AttentionConfig, build_attention
from seqlens.nn.cells import CELLS, Cell, CellConfig
from seqlens.nn.cells.gru import GRUConfig
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear, repeated_weights


class BahdanauDecoderConfig(DecoderConfig):
    """The last state attends, and the cell reads the context. A maxout layer follows (Bahdanau et al. 2015)."""

    kind: str = "bahdanau"
    cell: Annotated[CellConfig, CELLS] = GRUConfig()
    layers: PositiveInt = 1
    hidden: PositiveInt = 256
    """Width of each layer's state."""

    def describe(self) -> str:
        return f"{self.layers}-layer {self.cell.kind.upper()} of {self.hidden} with maxout"

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return BahdanauDecoder(self, spec, attention, memory_width)


class _State(NamedTuple):
    """What the decoder carries from one step to the next."""

    query: Float[Tensor, "rows 1 hidden"]  # the top layer's last output
    cells: Tree
    attention: Tree


@final
class BahdanauDecoder(Decoder):
    """A recurrent decoder that attends before each step, so it goes one step at a time even in training.

    cᵢ = attention(sᵢ₋₁), sᵢ = cell([yᵢ₋₁; cᵢ], sᵢ₋₁), and output = maxout(W [sᵢ; yᵢ₋₁; cᵢ]).
    """

    def __init__(
        self, config: BahdanauDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory_width: int
    ) -> None:
        super().__init__()
        self.width = spec.width
        self.attention = build_attention(attention, config.hidden, memory_width)
        first_width = spec.width + self.attention.width
        input_widths = [first_width] + [config.hidden] * (config.layers - 1)
        self.cells = nn.ModuleList(config.cell.build(width, config.hidden) for width in input_widths)
        self.bridge = Linear(memory_width, config.hidden)  # from the encoder's summary to the first state
        self.pieces = Linear(config.hidden + first_width, 2 * self.width)  # the two linear pieces of the maxout
        self.dropout = Dropout(spec.dropout)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        key_values = self.attention.key_values(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        hidden = self.bridge(memory.summary).tanh()
        query = hidden[:, None]
        cell_states = [cast(Cell, cell).start(hidden) for cell in self.cells]
        return key_values, _State(query, cell_states, attention=None)

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> DecoderOutput:
        hidden, cell_states, attention_state = state
        cell_states = list(cell_states)
        maxout_inputs = []
        all_weights = []
        with repeated_weights():
            for position, step_inputs in enumerate(inputs.split(1, dim=1), start=step):
                query = hooks("states", hidden, position)
                attended, weights, attention_state = self.attention(
                    query, context, hooks.at("cross"), attention_state, position, need_attention
                )
                hidden = torch.cat([step_inputs, attended], dim=2)
                for layer, cell in enumerate(self.cells):
                    if layer > 0:
                        hidden = self.dropout(hidden)
                    hidden, cell_states[layer] = cell(hidden, cell_states[layer])
                maxout_inputs.append(torch.cat([hidden, step_inputs, attended], dim=2))
                all_weights.append(weights)

        first_piece, second_piece = self.pieces(torch.cat(maxout_inputs, dim=1)).chunk(2, dim=2)
        output = self.dropout(torch.maximum(first_piece, second_piece))
        attention = None
        if need_attention:
            attention = torch.cat(all_weights, dim=2).mean(dim=1)
        return DecoderOutput(output, attention, _State(hidden, cell_states, attention_state))
