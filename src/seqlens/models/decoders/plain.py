"""A recurrent decoder whose states go straight to the output layer (Sutskever et al. 2014; Cho et al. 2014)."""

from typing import Annotated, Literal, NamedTuple, cast, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import Decoder, DecoderConfig, DecoderOutput, EncoderConfig, StackSpec, average_heads
from seqlens.models.encoders.recurrent import RecurrentEncoderConfig
from seqlens.nn.attention import AttentionConfig, KeyValues, build_attention
from seqlens.nn.cells import CELLS, Cell, CellConfig
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear
from seqlens.nn.outputs.base import repeat_for_rows


class PlainDecoderConfig(DecoderConfig):
    """Recurrent cells whose top state goes straight to the output layer, by default without attention."""

    kind: str = "plain"
    cell: Annotated[CellConfig, CELLS] = LSTMConfig()
    layers: PositiveInt = 1
    hidden: PositiveInt = 256
    """Width of each layer's state."""
    encoding: Literal["mapped", "state", "input"] = "mapped"
    """Start from a map of the summary, or in the encoder's last `state`. `input` also reads the summary each step."""
    attends: bool = False
    """Attend from the top state, and give the output layer the state and the context side by side."""

    @property
    def has_attention(self) -> bool:
        return self.attends

    @property
    def continues_encoder(self) -> bool:
        return self.encoding == "state"

    def check_encoder(self, encoder: EncoderConfig) -> None:
        if not self.continues_encoder:
            return
        has_same_state = (
            isinstance(encoder, RecurrentEncoderConfig)
            and not encoder.bidirectional
            and encoder.cell == self.cell
            and encoder.layers == self.layers
            and encoder.hidden == self.hidden
        )
        if not has_same_state:
            raise ValueError(
                f"the decoder ({self.describe()}) starts in the last state of the encoder ({encoder.describe()}), so "
                "both must read one way with the same cell, layers and hidden. Set these for model.encoder and "
                "model.decoder alike, or set model.decoder.encoding=mapped."
            )
        if self.cell.state_grows:
            raise ValueError(
                f"the state of an {self.cell.kind} grows with the source, so a batch of them cannot be handed to the "
                "decoder. Set model.decoder.encoding=mapped."
            )

    def describe(self) -> str:
        return f"{self.layers}-layer {self.cell.kind.upper()} of {self.hidden}"

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return PlainDecoder(self, spec, attention, memory_width)


class _Context(NamedTuple):
    """What the decoder keeps of the source."""

    key_values: KeyValues | None  # with attention
    summary: Float[Tensor, "batch width"] | None  # if every step reads it


class _State(NamedTuple):
    """The state of each layer's cell, and that of the attention."""

    cells: Tree
    attention: Tree = None


@final
class PlainDecoder(Decoder):
    """Cells whose output is the top state h, or with attention [h; c] (Aitken et al. 2021, equations 1 and 2)."""

    def __init__(
        self, config: PlainDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory_width: int
    ) -> None:
        super().__init__()
        self.feeds_summary = config.encoding == "input"
        first_width = spec.width
        if self.feeds_summary:
            first_width += memory_width
        input_widths = [first_width] + [config.hidden] * (config.layers - 1)
        self.cells = nn.ModuleList(config.cell.build(width, config.hidden) for width in input_widths)
        # The bridge maps the encoder's summary to the first state.
        self.bridge = None if config.continues_encoder else Linear(memory_width, config.hidden)
        self.attention = build_attention(attention, config.hidden, memory_width) if config.attends else None
        self.width = config.hidden
        if self.attention is not None:
            self.width += self.attention.width
        self.dropout = Dropout(spec.dropout)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        key_values = None
        if self.attention is not None:
            key_values = self.attention.key_values(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        if self.bridge is None:
            cell_states = memory.last
        else:
            hidden = self.bridge(memory.summary).tanh()
            cell_states = [cast(Cell, cell).start(hidden) for cell in self.cells]
        summary = memory.summary if self.feeds_summary else None
        return _Context(key_values, summary), _State(cell_states)

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> DecoderOutput:
        hidden = inputs
        if context.summary is not None:
            rows, time, _ = inputs.shape
            summary = repeat_for_rows(context.summary, rows)[:, None].expand(-1, time, -1)
            hidden = torch.cat([inputs, summary], dim=-1)

        cell_states = list(state.cells)
        for layer, cell in enumerate(self.cells):
            if layer > 0:
                hidden = self.dropout(hidden)
            hidden, cell_states[layer] = cell(hidden, cell_states[layer])
        hidden = hooks("states", hidden, step)
        if self.attention is None:
            return DecoderOutput(self.dropout(hidden), None, _State(cell_states))

        attended = self.attention(hidden, context.key_values, hooks.at("cross"), state.attention, step, need_attention)
        output = self.dropout(torch.cat([hidden, attended.context], dim=-1))
        attention = average_heads(attended.weights, need_attention)
        return DecoderOutput(output, attention, _State(cell_states, attended.state))
