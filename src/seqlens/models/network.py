"""The encoder-decoder: inputs, two stacks and an output layer."""

from functools import cache
from itertools import chain
from typing import NamedTuple, final

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.errors import SeqlensError
from seqlens.core.probe import NO_PROBE, Probe
from seqlens.core.special import PAD, UNKNOWN
from seqlens.core.steppable import Step, Tree
from seqlens.models.config import ModelConfig
from seqlens.models.initial import start_as_aitken
from seqlens.models.stacks import Frame, StackConfig
from seqlens.nn.embedding import Side, TokenInputs, embedding_table
from seqlens.nn.linear import repeated_weights
from seqlens.nn.outputs import LargeVocabularyConfig, Loss, Readout, Surroundings
from seqlens.nn.positions import PositionsConfig, SinusoidalConfig
from seqlens.nn.side_losses import advantages_of, collecting_side_losses, settle


class _Context(NamedTuple):
    decoder: Tree
    output: Tree
    memory: Memory
    source: Int[Tensor, "batch source"]


class _State(NamedTuple):
    decoder: Tree
    output: Tree


@final
class Network(nn.Module):
    def __init__(self, config: ModelConfig, source_size: int, target_size: int) -> None:
        super().__init__()
        self.config = config
        source_frame = _frame(config, config.encoder, source_size)
        target_frame = _frame(config, config.decoder, target_size)
        self.source_inputs = _inputs(config, "source", source_size, source_frame)
        self.target_inputs = _inputs(config, "target", target_size, target_frame)
        if config.tie_embeddings == "all" and self.source_inputs.table:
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
        input_width = self.decoder.input_width or target_frame.width
        self.output = config.output.build(readout, Surroundings(source_size, self.encoder.width, input_width))
        for table in filter(None, (self.source_inputs.table, self.target_inputs.table, readout)):
            table.sparse = isinstance(config.output, LargeVocabularyConfig) and config.output.sparse
        if config.initial == "aitken":
            start_as_aitken(self, None if tied else readout)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def named_tensors(self) -> dict[str, Tensor]:
        """All that is saved. Tied weights appear once."""
        return dict(chain(self.named_parameters(), self.named_buffers()))

    def forward(self, batch: Batch, label_smoothing: float = 0.0) -> Loss:
        batch = self.output.for_training(batch) if self.training else batch
        with collecting_side_losses() as of_encoder:
            context, state = self.start(batch)
        with collecting_side_losses() as of_decoder:
            readout = self._force(context, state, batch.decoder_inputs, NO_PROBE)
        loss, target = self.output.loss(readout, batch, label_smoothing), batch.target
        if not (of_encoder or of_decoder):
            return loss
        assert target is not None

        @cache
        @torch.no_grad()
        def advantages() -> Tensor:
            return advantages_of(self.output.target_log_probs(readout, target), target != PAD)

        # What the encoder chooses bears on the whole target.
        for name, term in chain(
            settle(of_encoder, readout.memory.mask, lambda: advantages()[:, :1]),
            settle(of_decoder, target != PAD, advantages),
        ):
            loss.terms[name] = loss.terms.get(name, 0) + term
        return loss

    def read(self, batch: Batch, probe: Probe = NO_PROBE) -> Readout:
        """The whole-sequence pass, with the target forced."""
        return self._force(*self.start(batch, probe), batch.decoder_inputs, probe)

    def target_log_probs(self, batch: Batch, probe: Probe = NO_PROBE) -> Float[Tensor, "batch target"]:
        assert batch.target is not None
        return self.output.target_log_probs(self.read(batch, probe), batch.target).masked_fill(batch.target == PAD, 0)

    def start(self, batch: Batch, probe: Probe = NO_PROBE) -> tuple[Tree, Tree]:
        source, probe = batch.sources["source"], probe.at("encoder")
        inputs = self.source_inputs(
            self.known(source), 0, probe, self.encoder.tokenwise(), batch.sources.get("spellings")
        )
        memory = self.encoder(inputs, source != PAD, probe)
        context, state = self.decoder.start(memory, probe)
        return _Context(context, self.output.start(memory), memory, source), _State(state, None)

    def step(
        self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int, probe: Probe = NO_PROBE
    ) -> Step:
        readout, state = self._decode(context, state, tokens[:, None], position, probe, need_attention=True)
        attention = None if readout.attention is None else readout.attention[:, 0]
        return Step(self.output.search_log_probs(readout)[:, 0], attention, state)

    def known(self, tokens: Tensor) -> Tensor:
        """The tokens as the network reads them: one that can only be copied is unknown."""
        return tokens.where(tokens < self.target_inputs.size, UNKNOWN) if self.config.output.copies else tokens

    def _force(self, context: _Context, state: _State, tokens: Tensor, probe: Probe) -> Readout:
        needs_attention = self.config.output.needs_attention
        if not self.config.output.feeds_decoder:
            return self._decode(context, state, tokens, 0, probe, needs_attention)[0]
        steps = []
        with repeated_weights():
            for step, token in enumerate(tokens.split(1, dim=1)):
                readout, state = self._decode(context, state, token, step, probe, needs_attention)
                steps.append(readout)
        in_time = [name for name in ("states", "attention", "tokens", "own") if getattr(readout, name) is not None]
        joined: dict[str, Tree] = {name: torch.cat([getattr(each, name) for each in steps], dim=1) for name in in_time}
        return readout._replace(**joined)

    def _decode(
        self, context: _Context, state: _State, tokens: Tensor, step: int, probe: Probe, need_attention: bool
    ) -> tuple[Readout, _State]:
        probe = probe.at("decoder")
        inputs = self.target_inputs(self.known(tokens), step, probe, self.decoder.tokenwise())
        if self.config.output.feeds_decoder:
            inputs = inputs + self.output.feed(tokens, context.source, context.output, state.output)
        states, attention, decoder_state = self.decoder(
            inputs, context.decoder, state.decoder, step, probe, need_attention
        )
        readout = Readout(states, attention, context.memory, context.source, tokens, context.output)
        # If the output layer has an alignment of its own, a probe sees it above the decoder's attention.
        above = probe.at("cross", self.config.decoder.attending_layers * self.config.attention.hops)
        readout, output_state = self.output.read(readout, state.output, step, above)
        return readout, _State(decoder_state, output_state)


def _inputs(config: ModelConfig, side: Side, size: int, frame: Frame) -> TokenInputs:
    return config.inputs.build(side, size, frame.width, frame.positions, frame.dropout)


def _frame(config: ModelConfig, stack: StackConfig, size: int) -> Frame:
    width = config.inputs.width_for(size, config.width)
    positions = config.positions or (SinusoidalConfig() if stack.needs_positions else PositionsConfig())
    return Frame(width, config.dropout, positions.build(width), config.decoder.continues_encoder)
