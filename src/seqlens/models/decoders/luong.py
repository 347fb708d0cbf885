"""A deep recurrent decoder with attention (Luong et al. 2015)."""

from typing import Annotated, Any, NamedTuple, cast, final

import torch
from jaxtyping import Float
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import Decoder, DecoderConfig, DecoderOutput, StackSpec, average_heads
from seqlens.nn.attention import AttentionConfig, KeyValues, build_attention
from seqlens.nn.cells import CELLS, Cell, CellConfig
from seqlens.nn.cells.lstm import LSTMConfig
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear, repeated_weights


class RecurrentDecoderConfig(DecoderConfig):
    """The cells step first, and the new state attends. A map of state and context follows (Luong et al. 2015)."""

    kind: str = "recurrent"
    cell: Annotated[CellConfig, CELLS] = LSTMConfig()
    layers: PositiveInt = 1
    """Layers below the attention. The top one gives the query."""
    layers_above: NonNegativeInt = 0
    """Layers that also read the context (Wu et al. 2016). They recall past attention at less cost than feeding."""
    hidden: PositiveInt = 256
    """Width of each layer's state."""
    output_width: PositiveInt | None = None
    """Width of the output; by default `model.width`, as tied embeddings need."""
    input_feeding: bool = False
    """Give each step the output of the step before. Training then goes one step at a time, which is slower."""
    normalize: bool = True
    """Normalise the output (Ba et al. 2016) in place of Luong's tanh, which bounds the logits and learns slowly."""

    def describe(self) -> str:
        description = f"{self.layers + self.layers_above}-layer {self.cell.kind.upper()} of {self.hidden}"
        if self.input_feeding:
            description += " with input feeding"
        return description

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return RecurrentDecoder(self, spec, attention, memory_width)


class _State(NamedTuple):
    """What the decoder carries from one step to the next."""

    cells: list[Any]
    attention: Tree
    last_output: Float[Tensor, "rows 1 width"] | None  # with input feeding


@final
class RecurrentDecoder(Decoder):
    """A recurrent decoder that attends after each step, so that without input feeding all steps attend at once.

    With the top state h and the context c, the output is tanh(W [h; c]), or W [h; c] normalised.
    """

    def __init__(
        self, config: RecurrentDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory_width: int
    ) -> None:
        super().__init__()
        self.config = config
        self.width = config.output_width or spec.width
        self.attention = build_attention(attention, config.hidden, memory_width)

        first_width = spec.width
        if config.input_feeding:
            first_width += self.width
        joined_width = config.hidden + self.attention.width  # of [h; c]
        widths_below = [first_width] + [config.hidden] * (config.layers - 1)
        widths_above = [joined_width] * config.layers_above
        self.cells = nn.ModuleList(config.cell.build(width, config.hidden) for width in widths_below + widths_above)

        self.bridge = Linear(memory_width, config.hidden)  # from the encoder's summary to the first state
        self.combine = Linear(joined_width, self.width)  # W
        self.squash = nn.LayerNorm(self.width) if config.normalize else nn.Tanh()
        self.dropout = Dropout(spec.dropout)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        key_values = self.attention.key_values(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        hidden = self.bridge(memory.summary).tanh()
        cell_states = [cast(Cell, cell).start(hidden) for cell in self.cells]
        last_output = None
        if self.config.input_feeding:
            last_output = hidden.new_zeros(len(hidden), 1, self.width)
        return key_values, _State(cell_states, None, last_output)

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> DecoderOutput:
        if not self.config.input_feeding or inputs.shape[1] == 1:
            return self._run_layers(inputs, context, state, step, hooks, need_attention)
        return self._run_step_by_step(inputs, context, state, step, hooks, need_attention)

    def _run_step_by_step(
        self, inputs: Tensor, key_values: KeyValues, state: _State, step: int, hooks: Hooks, need_attention: bool
    ) -> DecoderOutput:
        """Run the layers on one step at a time, as input feeding needs."""
        outputs = []
        attentions = []
        with repeated_weights():
            for position, step_inputs in enumerate(inputs.split(1, dim=1), start=step):
                output, attention, state = self._run_layers(
                    step_inputs, key_values, state, position, hooks, need_attention
                )
                outputs.append(output)
                if attention is not None:
                    attentions.append(attention)
        states = torch.cat(outputs, dim=1)
        attention = torch.cat(attentions, dim=1) if attentions else None
        return DecoderOutput(states, attention, state)

    def _run_layers(
        self, inputs: Tensor, key_values: KeyValues, state: _State, step: int, hooks: Hooks, need_attention: bool
    ) -> DecoderOutput:
        """Run each layer over all the given steps. With input feeding there must be only one."""
        hidden = inputs
        if state.last_output is not None:
            hidden = torch.cat([inputs, state.last_output], dim=-1)

        cell_states = list(state.cells)
        for layer in range(self.config.layers):
            if layer > 0:
                hidden = self.dropout(hidden)
            hidden, cell_states[layer] = self.cells[layer](hidden, cell_states[layer])
        hidden = hooks("states", hidden, step)

        context, weights, attention_state = self.attention(
            hidden, key_values, hooks.at("cross"), state.attention, step, need_attention
        )
        for layer in range(self.config.layers, len(cell_states)):
            layer_inputs = torch.cat([self.dropout(hidden), context], dim=-1)
            layer_outputs, cell_states[layer] = self.cells[layer](layer_inputs, cell_states[layer])
            hidden = hidden + layer_outputs

        output = self.combine(torch.cat([hidden, context], dim=-1))
        output = self.dropout(self.squash(output))
        last_output = output if self.config.input_feeding else None
        next_state = _State(cell_states, attention_state, last_output)
        return DecoderOutput(output, average_heads(weights, need_attention), next_state)
