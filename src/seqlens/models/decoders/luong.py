"""A deep recurrent decoder with attention (Luong et al. 2015)."""

from typing import Annotated, Any, NamedTuple, cast, final

import torch
from jaxtyping import Float
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import Decoded, Decoder, DecoderConfig, StackSpec
from seqlens.models.decoders.luong_fused import FedLayers
from seqlens.nn.attention import AttentionConfig, KeyValues, build_attention
from seqlens.nn.cells import CELLS, Cell, CellConfig
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear, repeated_weights


class RecurrentDecoderConfig(DecoderConfig):
    kind: str = "recurrent"
    cell: Annotated[CellConfig, CELLS] = LSTMConfig()
    layers: PositiveInt = 1
    """Layers below the attention. The top one gives the query."""
    layers_above: NonNegativeInt = 0
    """Layers that also read the context (Wu et al. 2016). They recall past attention at less cost than feeding."""
    hidden: PositiveInt = 256
    output_width: PositiveInt | None = None
    """By default `model.width`, as tied embeddings need."""
    input_feeding: bool = False
    """Give each step the output of the step before. Training then goes one step at a time, which is slower."""
    normalize: bool = True
    """Normalise the output (Ba et al. 2016) in place of Luong's tanh, which bounds the logits and learns slowly."""

    def describe(self) -> str:
        feeding = " with input feeding" if self.input_feeding else ""
        return f"{self.layers + self.layers_above}-layer {self.cell.kind.upper()} of {self.hidden}{feeding}"

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return RecurrentDecoder(self, spec, attention, memory_width)


class _State(NamedTuple):
    cells: list[Any]
    attention: Tree
    fed: Float[Tensor, "rows 1 width"] | None


@final
class RecurrentDecoder(Decoder):
    """output = tanh(W [h; c]), or its normalised form, with the top state h and the context c."""

    def __init__(
        self, config: RecurrentDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory: int
    ) -> None:
        super().__init__()
        self.config = config
        self.width = config.output_width or spec.width
        self.attention = build_attention(attention, config.hidden, memory)
        joined = config.hidden + self.attention.width
        widths = [spec.width + self.width * config.input_feeding]
        widths += [config.hidden] * (config.layers - 1) + [joined] * config.layers_above
        self.cells = nn.ModuleList(config.cell.build(width, config.hidden) for width in widths)
        self.bridge = Linear(memory, config.hidden)
        self.combine = Linear(joined, self.width)
        self.squash = nn.LayerNorm(self.width) if config.normalize else nn.Tanh()
        self.dropout = Dropout(spec.dropout)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        source = self.attention.read(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        hidden = self.bridge(memory.summary).tanh()
        fed = hidden.new_zeros(len(hidden), 1, self.width) if self.config.input_feeding else None
        return source, _State([cast(Cell, cell).start(hidden) for cell in self.cells], None, fed)

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> Decoded:
        if not self.config.input_feeding or inputs.shape[1] == 1:
            return self._layers(inputs, context, state, step, hooks, need_attention)
        fed = FedLayers(self.cells, self.attention, self.combine, self.squash, self.dropout)
        unobserved = self.training and hooks.hook is None and not need_attention
        if unobserved and step == 0 and inputs.is_cpu and not torch.is_autocast_enabled("cpu") and fed.can_fuse():
            states, cell = fed.run(inputs, context, state.cells[0])
            return Decoded(states, None, _State([cell], None, states[:, -1:]))
        outputs, weights = [], []
        with repeated_weights():
            for offset, step_inputs in enumerate(inputs.split(1, dim=1)):
                output, attention, state = self._layers(
                    step_inputs, context, state, step + offset, hooks, need_attention
                )
                outputs.append(output)
                weights.append(cast(Tensor, attention))
        return Decoded(torch.cat(outputs, dim=1), torch.cat(weights, dim=1) if need_attention else None, state)

    def _layers(
        self, inputs: Tensor, source: KeyValues, state: _State, step: int, hooks: Hooks, need_attention: bool
    ) -> Decoded:
        hidden = inputs if state.fed is None else torch.cat([inputs, state.fed], dim=-1)
        cells = list(state.cells)
        for layer in range(self.config.layers):
            hidden, cells[layer] = self.cells[layer](self.dropout(hidden) if layer else hidden, cells[layer])
        hidden = hooks("states", hidden, step)
        context, weights, attention_state = self.attention(
            hidden, source, hooks.at("cross"), state.attention, step, need_attention
        )
        for layer in range(self.config.layers, len(cells)):
            above, cells[layer] = self.cells[layer](torch.cat([self.dropout(hidden), context], dim=-1), cells[layer])
            hidden = hidden + above
        output = self.dropout(self.squash(self.combine(torch.cat([hidden, context], dim=-1))))
        fed = output if self.config.input_feeding else None
        return Decoded(output, weights.mean(dim=1) if need_attention else None, _State(cells, attention_state, fed))
