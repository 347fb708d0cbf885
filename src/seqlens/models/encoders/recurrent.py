"""A deep, optionally bidirectional recurrent encoder (Schuster and Paliwal 1997; Sutskever et al. 2014)."""

from typing import Annotated, Literal, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import POOLS, Encoder, EncoderConfig, StackSpec
from seqlens.nn.cells import CELLS, Cell, CellConfig
from seqlens.nn.cells.base import run_to_ends
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear


class RecurrentEncoderConfig(EncoderConfig):
    kind: str = "recurrent"
    cell: Annotated[CellConfig, CELLS] = LSTMConfig()
    layers: PositiveInt = 1
    hidden: PositiveInt = 256
    """Width of each direction."""
    bidirectional: bool = True
    reverse: bool = False
    """Read the source from its end to its start (Sutskever et al. 2014). For an encoder that reads one way."""
    shortcuts: bool = False
    """Add each upper layer's input to its output, normalise the top, and add a map of the embedding to it."""
    learned_start: bool = False
    """Train the state in which each cell starts, which is otherwise zero."""
    summary: Literal["ends", "mean", "max"] = "ends"
    """What stands for the whole source: each direction's last state, or the mean or the maximum of all states."""

    @model_validator(mode="after")
    def _one_way_is_reversed(self) -> "RecurrentEncoderConfig":
        if self.reverse and self.bidirectional:
            raise ValueError(
                "a bidirectional encoder reads both ways, so `reverse` would change nothing. "
                "Set model.encoder.bidirectional=false or model.encoder.reverse=false."
            )
        return self

    def describe(self) -> str:
        direction = "bidirectional " if self.bidirectional else "backward " if self.reverse else ""
        return f"{self.layers}-layer {direction}{self.cell.kind.upper()} of {self.hidden}"

    def build(self, spec: StackSpec) -> Encoder:
        return RecurrentEncoder(self, spec)


@final
class RecurrentEncoder(Encoder):
    def __init__(self, config: RecurrentEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.hidden = config.hidden
        self.width = config.hidden * (1 + config.bidirectional)
        widths = [spec.width] + [self.width] * (config.layers - 1)
        self.forwards = nn.ModuleList(config.cell.build(width, self.hidden) for width in widths)
        self.backwards = nn.ModuleList(
            config.cell.build(width, self.hidden) for width in widths if config.bidirectional
        )
        self.dropout = Dropout(spec.dropout)
        self.norm = nn.LayerNorm(self.width) if config.shortcuts else nn.Identity()
        self.shortcut = Linear(spec.width, self.width, bias=False) if config.shortcuts else None
        starts = torch.zeros(config.layers * (1 + config.bidirectional) * self.hidden)
        self.starts = nn.Parameter(starts) if config.learned_start else None
        self.hands_over, self.reverse = spec.hands_over, config.reverse
        self.pool = POOLS.get(config.summary)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        # Each source is mirrored within its own length. Padding then comes last in both directions and needs no
        # packing, which would rule out the CPU's fused kernel.
        mask = batch.source_mask
        rows, time = mask.shape
        steps = torch.arange(time, device=mask.device)
        firsts = torch.arange(rows, device=mask.device) * time
        lasts = firsts + mask.sum(dim=1) - 1
        mirror = torch.where(mask, lasts[:, None] - steps, firsts[:, None] + steps).flatten()

        def mirrored(states: Tensor) -> Tensor:
            return states.flatten(0, 1).index_select(0, mirror).view(states.shape)

        states, last = mirrored(inputs) if self.reverse else inputs, []
        for layer, cell in enumerate(self.forwards):
            below = self.dropout(states) if layer else states
            first = self._start(cell, layer, below)
            if self.hands_over:
                output, state = run_to_ends(cell, below, first, mask.sum(dim=1))
                last.append(state)
            else:
                output = cell(below, first)[0]
            if self.backwards:
                first = self._start(self.backwards[layer], len(self.forwards) + layer, below)
                output = torch.cat([output, mirrored(self.backwards[layer](mirrored(below), first)[0])], dim=-1)
            states = states + output if layer and self.shortcut else output
        if self.reverse:
            states, lasts = mirrored(states), firsts
        if self.shortcut:
            states = self.norm(states) + self.shortcut(inputs)
        states = hooks("states", states)
        ends = [states.flatten(0, 1).index_select(0, lasts)[:, : self.hidden], states[:, 0, self.hidden :]]
        summary = self.pool(states, mask) if self.pool else torch.cat(ends, dim=-1)
        return Memory(self.dropout(states), mask, summary, last or None)

    def _start(self, cell: nn.Module, number: int, inputs: Tensor) -> Tree:
        assert isinstance(cell, Cell)
        hidden = inputs.new_zeros(len(inputs), self.hidden)
        return cell.start(hidden if self.starts is None else hidden + self.starts.view(-1, self.hidden)[number])
