"""The decoder that first attends and then steps (Bahdanau et al. 2015, appendix A.2.2)."""

from typing import Annotated, cast, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import Decoded, Decoder, DecoderConfig, StackSpec
from seqlens.nn.attention import AttentionConfig, build_attention
from seqlens.nn.cells import CELLS, Cell, CellConfig
from seqlens.nn.cells.gru import GRUConfig
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear, repeated_weights


class BahdanauDecoderConfig(DecoderConfig):
    """Attends from the last state and gives the cell the context. A maxout layer follows (Bahdanau et al. 2015)."""

    kind: str = "bahdanau"
    cell: Annotated[CellConfig, CELLS] = GRUConfig()
    layers: PositiveInt = 1
    hidden: PositiveInt = 256

    def describe(self) -> str:
        return f"{self.layers}-layer {self.cell.kind.upper()} of {self.hidden} with maxout"

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return BahdanauDecoder(self, spec, attention, memory_width)


@final
class BahdanauDecoder(Decoder):
    """cᵢ = attention(sᵢ₋₁), sᵢ = cell([yᵢ₋₁; cᵢ], sᵢ₋₁), and output = maxout(W [sᵢ; yᵢ₋₁; cᵢ])."""

    def __init__(self, config: BahdanauDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory: int) -> None:
        super().__init__()
        self.width = spec.width
        self.attention = build_attention(attention, config.hidden, memory)
        widths = [spec.width + self.attention.width] + [config.hidden] * (config.layers - 1)
        self.cells = nn.ModuleList(config.cell.build(width, config.hidden) for width in widths)
        self.bridge = Linear(memory, config.hidden)
        self.pieces = Linear(config.hidden + widths[0], 2 * self.width)
        self.dropout = Dropout(spec.dropout)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        source = self.attention.read(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        hidden = self.bridge(memory.summary).tanh()
        return source, (hidden[:, None], [cast(Cell, cell).start(hidden) for cell in self.cells], None)

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> Decoded:
        hidden, cells, looked = state[0], list(state[1]), state[2]
        joined, weights = [], []
        with repeated_weights():
            for now, token in enumerate(inputs.split(1, dim=1), step):
                query = hooks("states", hidden, now)
                found, weight, looked = self.attention(query, context, hooks.at("cross"), looked, now, need_attention)
                hidden = torch.cat([token, found], dim=2)
                for layer, cell in enumerate(self.cells):
                    hidden, cells[layer] = cell(self.dropout(hidden) if layer else hidden, cells[layer])
                joined.append(torch.cat([hidden, token, found], dim=2))
                weights.append(weight)
        output = self.dropout(torch.maximum(*self.pieces(torch.cat(joined, dim=1)).chunk(2, dim=2)))
        attention = torch.cat(weights, dim=2).mean(dim=1) if need_attention else None
        return Decoded(output, attention, (hidden, cells, looked))
