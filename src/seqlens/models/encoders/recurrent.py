"""A deep, optionally bidirectional recurrent encoder (Schuster and Paliwal 1997; Sutskever et al. 2014)."""

from typing import Annotated, Literal, cast, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import POOLS, Encoder, EncoderConfig, StackSpec
from seqlens.nn.cells import CELLS, Cell, CellConfig
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear


class RecurrentEncoderConfig(EncoderConfig):
    """Layers of recurrent cells, which by default read the source in both directions."""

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
        direction = ""
        if self.bidirectional:
            direction = "bidirectional "
        elif self.reverse:
            direction = "backward "
        return f"{self.layers}-layer {direction}{self.cell.kind.upper()} of {self.hidden}"

    def build(self, spec: StackSpec) -> Encoder:
        return RecurrentEncoder(self, spec)


@final
class RecurrentEncoder(Encoder):
    """A stack of recurrent layers. In a bidirectional one, each state is the two directions' outputs side by side."""

    def __init__(self, config: RecurrentEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        directions = 2 if config.bidirectional else 1
        self.hidden_width = config.hidden
        self.width = directions * config.hidden
        self.reverse = config.reverse
        self.needs_last_state = spec.needs_last_state
        self.pool = POOLS.get(config.summary)

        # `forwards` and `backwards` hold each layer's cell for the two directions.
        input_widths = [spec.width] + [self.width] * (config.layers - 1)
        self.forwards = nn.ModuleList(config.cell.build(width, config.hidden) for width in input_widths)
        self.backwards = nn.ModuleList()
        if config.bidirectional:
            self.backwards.extend(config.cell.build(width, config.hidden) for width in input_widths)
        self.dropout = Dropout(spec.dropout)

        self.norm: nn.Module = nn.Identity()
        self.shortcut: Linear | None = None
        if config.shortcuts:
            self.norm = nn.LayerNorm(self.width)
            self.shortcut = Linear(spec.width, self.width, bias=False)
        self.starts: nn.Parameter | None = None  # the first outputs of all the forward cells, then the backward ones
        if config.learned_start:
            self.starts = nn.Parameter(torch.zeros(directions * config.layers * config.hidden))

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        mask = batch.source_mask
        lengths = mask.sum(dim=1)
        states, last_states = self._run_layers(inputs, lengths)
        if self.shortcut is not None:
            states = self.norm(states) + self.shortcut(inputs)
        states = hooks("states", states)

        summary = self._end_states(states, lengths) if self.pool is None else self.pool(states, mask)
        return Memory(self.dropout(states), mask, summary, last_states or None)

    def _run_layers(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, list[Tree]]:
        """Return the top layer's states and, if the decoder needs them, the last state of each layer."""
        last_states = []
        for layer, cell in enumerate(cast(list[Cell], self.forwards)):
            layer_inputs = states
            if layer > 0:
                layer_inputs = self.dropout(states)

            first_state = self._first_state(cell, layer, layer_inputs)
            outputs, last_state = cell.read(layer_inputs, first_state, lengths, self.reverse, self.needs_last_state)
            if self.needs_last_state:
                last_states.append(last_state)

            if self.backwards:
                backward_cell = cast(Cell, self.backwards[layer])
                first_state = self._first_state(backward_cell, len(self.forwards) + layer, layer_inputs)
                backward, _ = backward_cell.read(layer_inputs, first_state, lengths, backwards=True, need_last=False)
                outputs = torch.cat([outputs, backward], dim=-1)

            if layer > 0 and self.shortcut is not None:
                outputs = states + outputs
            states = outputs
        return states, last_states

    def _first_state(self, cell: Cell, cell_index: int, inputs: Tensor) -> Tree:
        hidden = inputs.new_zeros(len(inputs), self.hidden_width)
        if self.starts is not None:
            hidden = hidden + self.starts.view(-1, self.hidden_width)[cell_index]
        return cell.start(hidden)

    def _end_states(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return each direction's state at the token that it read last, side by side."""
        batch, time, _ = states.shape
        last_read = torch.arange(batch, device=states.device) * time  # each source's first token, once flattened
        if not self.reverse:
            last_read = last_read + lengths - 1
        forward_end = states.flatten(0, 1).index_select(0, last_read)[:, : self.hidden_width]
        backward_end = states[:, 0, self.hidden_width :]  # empty for an encoder that reads one way
        return torch.cat([forward_end, backward_end], dim=-1)
