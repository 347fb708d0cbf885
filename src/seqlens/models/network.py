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
from seqlens.models.initial import start_as_aitken
from seqlens.models.stacks import Frame, StackConfig
from seqlens.nn.embedding import Side, TokenInputs, embedding_table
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
        source_frame = _frame(config, config.encoder, source_size)
        target_frame = _frame(config, config.decoder, target_size)
        self.source_inputs = _inputs(config, "source", source_size, source_frame)
        self.target_inputs = _inputs(config, "target", target_size, target_frame)
        if config.tie_embeddings == "all":
            self.source_inputs.table = self.target_inputs.table
        self.encoder = config.encoder.build(source_frame)
        self.decoder = config.decoder.build(target_frame, config.attention, self.encoder.width)
        tied = None if config.tie_embeddings == "none" else self.target_inputs.table
        if tied and self.decoder.width != config.width:
            raise SeqlensError(
                f"Tied embeddings of width {config.width} cannot read a decoder output of width {self.decoder.width}. "
                "Make the two equal, or set model.tie_embeddings=none."
            )
        readout = tied or embedding_table(target_size, self.decoder.width)
        self.output = config.output.build(readout)
        if config.initial == "aitken":
            start_as_aitken(self, None if tied else readout)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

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
        memory = self.encoder(self.source_inputs(source, 0, probe, self.encoder.tokenwise()), source != PAD, probe)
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
        inputs = self.target_inputs(tokens, step, probe, self.decoder.tokenwise())
        states, attention, state = self.decoder(inputs, context.decoder, state, step, probe, need_attention)
        return Readout(states, attention, context.memory, context.source), state


def _inputs(config: ModelConfig, side: Side, size: int, frame: Frame) -> TokenInputs:
    return config.inputs.build(side, size, frame.width, frame.positions, frame.dropout)


def _frame(config: ModelConfig, stack: StackConfig, size: int) -> Frame:
    width = config.inputs.width_for(size, config.width)
    orderless = stack.has_self_attention or stack.needs_positions
    positions = config.positions or (SinusoidalConfig() if orderless else PositionsConfig())
    return Frame(width, config.dropout, positions.build(width), config.decoder.continues_encoder)
