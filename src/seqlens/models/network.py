"""The encoder-decoder: inputs, two stacks and an output layer."""

from typing import NamedTuple, final

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.errors import SeqlensError
from seqlens.core.probe import NO_PROBE, Probe
from seqlens.core.special import PAD
from seqlens.core.steppable import Step, Tree
from seqlens.models.config import ModelConfig
from seqlens.models.stacks import Frame, StackConfig
from seqlens.nn.embedding import TokenInputs, embedding_table
from seqlens.nn.outputs import Loss, Readout
from seqlens.nn.positions import PositionsConfig, SinusoidalConfig


class _Context(NamedTuple):
    decoder: Tree
    memory: Memory
    source: Int[Tensor, "batch source"]


@final
class Network(nn.Module):
    def __init__(self, config: ModelConfig, source_size: int, target_size: int) -> None:
        super().__init__()
        source_table = embedding_table(source_size, config.width)
        target_table = embedding_table(target_size, config.width)
        if config.tie_embeddings == "all":
            source_table = target_table
        source_frame, target_frame = _frame(config, config.encoder), _frame(config, config.decoder)
        self.source_inputs = TokenInputs(source_table, source_frame.positions, config.dropout)
        self.target_inputs = TokenInputs(target_table, target_frame.positions, config.dropout)
        self.encoder = config.encoder.build(source_frame)
        self.decoder = config.decoder.build(target_frame, config.attention, self.encoder.width)
        tied = config.tie_embeddings != "none"
        if tied and self.decoder.width != config.width:
            raise SeqlensError(
                f"Tied embeddings of width {config.width} cannot read a decoder output of width {self.decoder.width}. "
                "Make the two equal, or set model.tie_embeddings=none."
            )
        self.output = config.output.build(target_table if tied else embedding_table(target_size, self.decoder.width))

    @property
    def device(self) -> torch.device:
        return self.target_inputs.table.weight.device

    def forward(self, batch: Batch, label_smoothing: float = 0.0) -> Loss:
        return self.output.loss(self.read(batch), batch, label_smoothing)

    def read(self, batch: Batch, probe: Probe = NO_PROBE) -> Readout:
        """The whole-sequence pass, with the target forced."""
        context, state = self.start(batch, probe)
        return self._decode(context, state, batch.decoder_inputs, 0, probe, self.output.needs_attention)[0]

    def target_log_probs(self, batch: Batch, probe: Probe = NO_PROBE) -> Float[Tensor, "batch target"]:
        assert batch.target is not None
        log_probs = self.output.log_probs(self.read(batch, probe))
        return log_probs.gather(2, batch.target[..., None])[..., 0].masked_fill(batch.target == PAD, 0)

    def start(self, batch: Batch, probe: Probe = NO_PROBE) -> tuple[Tree, Tree]:
        source, probe = batch.sources["source"], probe.at("encoder")
        memory = self.encoder(probe("inputs", self.source_inputs(source)), source != PAD, probe)
        context, state = self.decoder.start(memory, probe)
        return _Context(context, memory, source), state

    def step(
        self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int, probe: Probe = NO_PROBE
    ) -> Step:
        readout, state = self._decode(context, state, tokens[:, None], position, probe, need_attention=True)
        attention = None if readout.attention is None else readout.attention[:, 0]
        return Step(self.output.log_probs(readout)[:, 0], attention, state)

    def _decode(
        self, context: _Context, state: Tree, tokens: Tensor, step: int, probe: Probe, need_attention: bool
    ) -> tuple[Readout, Tree]:
        probe = probe.at("decoder")
        inputs = probe("inputs", self.target_inputs(tokens, step), step)
        states, attention, state = self.decoder(inputs, context.decoder, state, step, probe, need_attention)
        return Readout(states, attention, context.memory, context.source), state


def _frame(config: ModelConfig, stack: StackConfig) -> Frame:
    positions = config.positions or (SinusoidalConfig() if stack.has_self_attention else PositionsConfig())
    return Frame(config.width, config.dropout, positions.build(config.width))
