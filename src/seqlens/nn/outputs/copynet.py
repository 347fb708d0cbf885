"""CopyNet (Gu et al. 2016, section 3)."""

from typing import ClassVar, NamedTuple, final

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.nn.linear import Linear, in_full_precision
from seqlens.nn.outputs.base import Output, OutputDims, Readout, by_example, for_each_row
from seqlens.nn.outputs.copying import Copying, CopyingConfig


class _Source(NamedTuple):
    keys: Float[Tensor, "batch source width"]
    values: Float[Tensor, "batch source input_width"]


@final
class CopyNet(Copying):
    """One softmax over E s + b for the vocabulary and tanh(U hᵢ) · s for the source's positions (equations 4 to 8).

    Selective read (equation 9): the next input also has the mean hᵢ of the positions that hold its token, weighted by
    how likely each was to be copied. The state is the last step's copying logits.
    """

    def __init__(self, config: CopyingConfig, table: nn.Embedding, around: OutputDims) -> None:
        super().__init__(config, table)
        self.key = Linear(around.memory_width, table.embedding_dim)
        self.value = Linear(around.memory_width, around.input_width, bias=False)

    def start(self, memory: Memory) -> Tree:
        return _Source(self.key(memory.states).tanh(), self.value(memory.states))

    def feed(self, tokens: Int[Tensor, "rows 1"], source: Tensor, context: Tree, state: Tree) -> Tensor:
        holds = (for_each_row(source, len(tokens)) == tokens)[:, None]
        logits = torch.zeros_like(holds, dtype=context.keys.dtype) if state is None else state
        weights = logits.masked_fill(~holds, torch.finfo(logits.dtype).min).softmax(dim=2) * holds
        return (by_example(weights, len(source)) @ context.values).view(len(tokens), 1, -1)

    def read(self, readout: Readout, state: Tree, step: int, hooks: Hooks) -> tuple[Readout, Tree]:
        logits = by_example(readout.states, len(readout.source)) @ readout.context.keys.mT
        logits = logits.view(*readout.states.shape[:2], -1)
        return readout._replace(own=logits), logits

    def modes(self, readout: Readout) -> tuple[Float[Tensor, "rows target size"], Float[Tensor, "rows target source"]]:
        mask = for_each_row(readout.memory.mask, len(readout.states))[:, None]
        copying = in_full_precision(readout.own).masked_fill(~mask, -torch.inf)
        probs = torch.cat([self.generation_logits(readout), copying], dim=2).softmax(dim=2)
        return probs[..., : self.size], probs[..., self.size :]


class CopyNetConfig(CopyingConfig):
    """Generating and copying compete in one softmax, and the decoder reads what it copied (Gu et al. 2016)."""

    kind: str = "copynet"
    feeds_decoder: ClassVar[bool] = True

    def build(self, table: nn.Embedding, around: OutputDims) -> Output:
        return CopyNet(self, table, around)
