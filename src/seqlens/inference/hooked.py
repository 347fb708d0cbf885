"""Searching one of our networks with hooks attached."""

from typing import final

import torch
from jaxtyping import Int
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import PAD
from seqlens.core.hooks import Hooks, TokensSeen
from seqlens.core.steppable import Step, Tree
from seqlens.models.network import Network


@final
class HookedNetwork:
    """A `Steppable` that runs a network with hooks, and tells them the tokens read so far. It needs a beam of 1.

    The tokens travel in the context and the state, so they stay with their rows when finished examples leave the batch.
    """

    def __init__(self, network: Network, hooks: Hooks) -> None:
        self._network = network
        self._hooks = hooks

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        source = self._network.known(batch.sources["source"])
        decoder_inputs = source[:, :0]
        context, state = self._network.start(batch, self._hooks_after(source, decoder_inputs))
        return (context, source), (state, decoder_inputs)

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        network_context, source = context
        network_state, decoder_inputs = state
        decoder_inputs = torch.cat([decoder_inputs, self._network.known(tokens)[:, None]], dim=1)
        hooks = self._hooks_after(source, decoder_inputs)
        step = self._network.step(network_context, network_state, tokens, position, hooks)
        return step._replace(state=(step.state, decoder_inputs))

    def _hooks_after(self, source: Int[Tensor, "batch source"], decoder_inputs: Int[Tensor, "batch time"]) -> Hooks:
        return self._hooks.with_tokens_seen(TokensSeen(source, source != PAD, decoder_inputs))
