"""The encoder-decoder: inputs, two stacks with a bottleneck between them, and an output layer."""

from dataclasses import replace
from functools import cache
from itertools import chain
from typing import NamedTuple, final

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.constants import PAD, UNKNOWN
from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import NO_HOOKS, Hooks
from seqlens.core.media_shape import MediaShape
from seqlens.core.steppable import Step, Tree
from seqlens.models.base import StackConfig, StackSpec
from seqlens.models.config import ModelConfig
from seqlens.nn.attention.coverage import unevenness
from seqlens.nn.auxiliary_losses import advantages_of, at_progress, collecting_side_losses, settle
from seqlens.nn.cells import Cell
from seqlens.nn.embedding import NoInputs, Side, TokenInputs, embedding_table
from seqlens.nn.linear import repeated_weights
from seqlens.nn.outputs import LargeVocabularyConfig, Loss, OutputDims, Readout
from seqlens.nn.positions import PositionsConfig, SinusoidalConfig
from seqlens.nn.vision import VisionEmbedding


@torch.no_grad()
def start_as_aitken(network: nn.Module, readout: nn.Embedding | None) -> None:
    """Fan-in normal in cells, Glorot in other maps and in a readout that is not shared, and zero biases."""
    for module in network.modules():
        if isinstance(module, nn.Linear):
            nn.init.xavier_normal_(module.weight)
    if readout is not None:
        nn.init.xavier_normal_(readout.weight)
    for cell in (module for module in network.modules() if isinstance(module, Cell)):
        for name, weight in cell.named_parameters():
            if weight.ndim == 2:
                weight.normal_(std=weight.shape[1] ** -0.5)
            elif "bias" in name:
                weight.zero_()
    for kernel in (module for module in network.modules() if isinstance(module, nn.LSTM)):
        # torch's LSTM has a second bias. It becomes the constant 1 of the forget gate, which L2 must not wear away.
        kernel.get_parameter("bias_hh_l0").requires_grad_(False).chunk(4)[1].fill_(1)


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
    def __init__(
        self, config: ModelConfig, source_size: int, target_size: int, media_shape: MediaShape | None = None
    ) -> None:
        super().__init__()
        self.config = config
        source_spec = _stack_spec(config, config.encoder, source_size)
        target_spec = _stack_spec(config, config.decoder, target_size)
        self.source_inputs = _inputs(config, "source", source_size, source_spec, media_shape)
        self.target_inputs = _inputs(config, "target", target_size, target_spec)
        if config.tie_embeddings == "all" and self.source_inputs.table and self.target_inputs.table:
            self.source_inputs.table = self.target_inputs.table
        self.encoder = config.encoder.build(source_spec)
        self.bottleneck = config.bottleneck.build(self.encoder.width)
        self.decoder = config.decoder.build(target_spec, config.attention, self.encoder.width)
        tied = None if config.tie_embeddings == "none" else self.target_inputs.table
        if tied and self.decoder.width != config.width:
            raise SeqlensError(
                f"Tied embeddings of width {config.width} cannot read a decoder output of width {self.decoder.width}. "
                "Make the two equal, or set model.tie_embeddings=none."
            )
        readout = tied or embedding_table(target_size, self.decoder.width)
        input_width = self.decoder.input_width or target_spec.width
        self.output = config.output.build(readout, OutputDims(source_size, self.encoder.width, input_width))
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

    def forward(self, batch: Batch, label_smoothing: float = 0.0, progress: float = 1.0) -> Loss:
        """`progress` is the share of the training that is done, for the parts that have a schedule."""
        batch, tokens = self._noised(batch) if self.training else (batch, batch.decoder_inputs)
        spread = self.config.attention.doubly_stochastic
        with at_progress(progress):
            with collecting_side_losses() as of_encoder:
                context, state = self.start(batch)
            with collecting_side_losses() as of_decoder:
                readout = self._force(context, state, tokens, NO_HOOKS, need_attention=spread > 0)
        loss, target = self.output.loss(readout, batch, label_smoothing), batch.target
        assert target is not None
        if spread and readout.attention is not None:
            loss.terms["doubly_stochastic"] = spread * unevenness(readout.attention, target != PAD, readout.memory.mask)
        if not (of_encoder or of_decoder):
            return loss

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

    def read(self, batch: Batch, hooks: Hooks = NO_HOOKS, need_attention: bool = False) -> Readout:
        """The whole-sequence pass, with the target forced."""
        return self._force(*self.start(batch, hooks), batch.decoder_inputs, hooks, need_attention)

    def target_log_probs(self, batch: Batch, hooks: Hooks = NO_HOOKS) -> Float[Tensor, "batch target"]:
        assert batch.target is not None
        return self.output.target_log_probs(self.read(batch, hooks), batch.target).masked_fill(batch.target == PAD, 0)

    def encode(self, batch: Batch, hooks: Hooks = NO_HOOKS) -> Memory:
        source, hooks = self.known(batch.sources["source"]), hooks.at("encoder")
        inputs = self.source_inputs(source, 0, hooks, self.encoder.tokenwise(), batch.sources)
        return self.bottleneck(self.encoder(inputs, batch, hooks), batch)

    def start(self, batch: Batch, hooks: Hooks = NO_HOOKS) -> tuple[Tree, Tree]:
        memory = self.encode(batch, hooks)
        context, state = self.decoder.start(memory, hooks)
        return _Context(context, self.output.start(memory), memory, batch.sources["source"]), _State(state, None)

    def step(
        self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int, hooks: Hooks = NO_HOOKS
    ) -> Step:
        readout, state = self._decode(context, state, tokens[:, None], position, hooks, need_attention=True)
        attention = None if readout.attention is None else readout.attention[:, 0]
        return Step(self.output.search_log_probs(readout)[:, 0], attention, state)

    def known(self, tokens: Tensor) -> Tensor:
        """The tokens as the network reads them: one that can only be copied is unknown."""
        return tokens.where(tokens < self.target_inputs.size, UNKNOWN) if self.config.output.copies else tokens

    def _noised(self, batch: Batch) -> tuple[Batch, Tensor]:
        """With the decoder's inputs."""
        batch, noise = self.output.for_training(batch), self.config.noise
        batch = replace(batch, sources=batch.sources | {"source": noise.on_source(batch.sources["source"])})
        return batch, noise.on_target(batch.decoder_inputs)

    def _force(self, context: _Context, state: _State, tokens: Tensor, hooks: Hooks, need_attention: bool) -> Readout:
        needs_attention = need_attention or self.config.output.needs_attention
        if not self.config.output.feeds_decoder:
            return self._decode(context, state, tokens, 0, hooks, needs_attention)[0]
        steps = []
        with repeated_weights():
            for step, token in enumerate(tokens.split(1, dim=1)):
                readout, state = self._decode(context, state, token, step, hooks, needs_attention)
                steps.append(readout)
        in_time = [name for name in ("states", "attention", "tokens", "own") if getattr(readout, name) is not None]
        joined: dict[str, Tree] = {name: torch.cat([getattr(each, name) for each in steps], dim=1) for name in in_time}
        return readout._replace(**joined)

    def _decode(
        self, context: _Context, state: _State, tokens: Tensor, step: int, hooks: Hooks, need_attention: bool
    ) -> tuple[Readout, _State]:
        hooks = hooks.at("decoder")
        inputs = self.target_inputs(self.known(tokens), step, hooks, self.decoder.tokenwise())
        if self.config.output.feeds_decoder:
            inputs = inputs + self.output.feed(tokens, context.source, context.output, state.output)
        states, attention, decoder_state = self.decoder(
            inputs, context.decoder, state.decoder, step, hooks, need_attention
        )
        readout = Readout(states, attention, context.memory, context.source, tokens, context.output)
        # If the output layer has an alignment of its own, a probe sees it above the decoder's attention.
        above = hooks.at("cross", self.config.decoder.attending_layers * self.config.attention.hops)
        readout, output_state = self.output.read(readout, state.output, step, above)
        return readout, _State(decoder_state, output_state)


def _inputs(
    config: ModelConfig, side: Side, size: int, spec: StackSpec, media_shape: MediaShape | None = None
) -> TokenInputs:
    if not (config.encoder if side == "source" else config.decoder).reads_tokens:
        return NoInputs(size)
    if media_shape:
        return VisionEmbedding(size, media_shape, spec.width, config.channels, spec.positions, spec.dropout)
    return config.inputs.build(side, size, spec.width, spec.positions, spec.dropout)


def _stack_spec(config: ModelConfig, stack: StackConfig, size: int) -> StackSpec:
    width = config.inputs.width_for(size, stack.input_width(config.width))
    positions = config.positions or (SinusoidalConfig() if stack.needs_positions else PositionsConfig())
    return StackSpec(width, config.dropout, positions.build(width), config.decoder.continues_encoder)
