"""A recurrent decoder whose states go straight to the output layer (Sutskever et al. 2014; Cho et al. 2014)."""

from typing import Annotated, Literal, cast, final

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import Decoded, Decoder, DecoderConfig, EncoderConfig, StackSpec
from seqlens.models.encoders.recurrent import RecurrentEncoderConfig
from seqlens.nn.attention import AttentionConfig, build_attention
from seqlens.nn.cells import CELLS, Cell, CellConfig
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear
from seqlens.nn.outputs.base import for_each_row


class PlainDecoderConfig(DecoderConfig):
    """Cells alone, by default without attention."""

    kind: str = "plain"
    cell: Annotated[CellConfig, CELLS] = LSTMConfig()
    layers: PositiveInt = 1
    hidden: PositiveInt = 256
    encoding: Literal["mapped", "state", "input"] = "mapped"
    """The first state is a map of the encoding, or the encoder's last `state`. `input` also reads it at every step."""
    attends: bool = False
    """Attend from the top state, and give the output layer the state and the context side by side."""

    @property
    def has_attention(self) -> bool:
        return self.attends

    @property
    def continues_encoder(self) -> bool:
        return self.encoding == "state"

    def check_encoder(self, encoder: EncoderConfig) -> None:
        alike = isinstance(encoder, RecurrentEncoderConfig) and not encoder.bidirectional
        keys = "cell", "layers", "hidden"
        if self.continues_encoder and not (alike and all(getattr(encoder, key) == getattr(self, key) for key in keys)):
            raise ValueError(
                f"the decoder ({self.describe()}) starts in the last state of the encoder ({encoder.describe()}), so "
                "both must read one way with the same cell, layers and hidden. Set these for model.encoder and "
                "model.decoder alike, or set model.decoder.encoding=mapped."
            )
        if self.continues_encoder and self.cell.state_grows:
            raise ValueError(
                f"the state of an {self.cell.kind} grows with the source, so a batch of them cannot be handed to the "
                "decoder. Set model.decoder.encoding=mapped."
            )

    def describe(self) -> str:
        return f"{self.layers}-layer {self.cell.kind.upper()} of {self.hidden}"

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return PlainDecoder(self, spec, attention, memory_width)


@final
class PlainDecoder(Decoder):
    """output = h, or with attention [h; c] (Aitken et al. 2021, equations 1 and 2)."""

    def __init__(self, config: PlainDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory: int) -> None:
        super().__init__()
        self.reads_encoding = config.encoding == "input"
        widths = [spec.width + memory * self.reads_encoding] + [config.hidden] * (config.layers - 1)
        self.cells = nn.ModuleList(config.cell.build(width, config.hidden) for width in widths)
        self.bridge = None if config.continues_encoder else Linear(memory, config.hidden)
        self.attention = build_attention(attention, config.hidden, memory) if config.attends else None
        self.width = config.hidden + (self.attention.width if self.attention else 0)
        self.dropout = Dropout(spec.dropout)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        source = self.attention and self.attention.read(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        cells = memory.last
        if self.bridge:
            hidden = self.bridge(memory.summary).tanh()
            cells = [cast(Cell, cell).start(hidden) for cell in self.cells]
        return (source, memory.summary if self.reads_encoding else None), (cells, None)

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> Decoded:
        (source, encoding), cells, hidden = context, list(state[0]), inputs
        if encoding is not None:
            encoding = for_each_row(encoding, len(inputs))
            hidden = torch.cat([inputs, encoding[:, None].expand(-1, inputs.shape[1], -1)], dim=-1)
        for layer, cell in enumerate(self.cells):
            hidden, cells[layer] = cell(self.dropout(hidden) if layer else hidden, cells[layer])
        hidden = hooks("states", hidden, step)
        if self.attention is None:
            return Decoded(self.dropout(hidden), None, (cells, None))
        attended = self.attention(hidden, source, hooks.at("cross"), state[1], step, need_attention)
        output = self.dropout(torch.cat([hidden, attended.context], dim=-1))
        return Decoded(output, attended.weights.mean(dim=1) if need_attention else None, (cells, attended.state))
