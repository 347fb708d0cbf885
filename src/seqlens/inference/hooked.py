"""One of our networks, searched with a probe attached."""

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
    """For a beam of one. The tokens travel in the context and the state, so they stay with their rows."""

    def __init__(self, network: Network, hooks: Hooks) -> None:
        self._network, self._hooks = network, hooks

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        source = self._network.known(batch.sources["source"])
        read = source[:, :0]
        context, state = self._network.start(
            batch, self._hooks.with_tokens_seen(TokensSeen(source, source != PAD, read))
        )
        return (context, source), (state, read)

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        source, read = context[1], torch.cat([state[1], self._network.known(tokens)[:, None]], dim=1)
        hooks = self._hooks.with_tokens_seen(TokensSeen(source, source != PAD, read))
        step = self._network.step(context[0], state[0], tokens, position, hooks)
        return step._replace(state=(step.state, read))
