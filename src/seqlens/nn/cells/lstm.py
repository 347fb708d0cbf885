"""Long short-term memory (Hochreiter and Schmidhuber 1997; forget gate by Gers et al. 2000)."""

from typing import final

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.cells.base import Cell, CellConfig, run_fused
from seqlens.nn.linear import linear


@final
class LSTM(Cell):
    """c′ = σ(f) c + σ(i) tanh(g) and h′ = σ(o) tanh(c′), where i, f, g, o = W x + U h + b."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.kernel = nn.LSTM(inputs, hidden, batch_first=True)

    def start(self, hidden: Float[Tensor, "batch hidden"]) -> Tree:
        return hidden, torch.zeros_like(hidden)

    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        hidden, memory = state
        w, u, w_bias, u_bias = self.kernel.parameters()
        i, f, g, o = (linear(inputs, w, w_bias + u_bias) + linear(hidden, u)).chunk(4, dim=-1)
        memory = torch.addcmul(f.sigmoid() * memory, i.sigmoid(), g.tanh())
        hidden = o.sigmoid() * memory.tanh()
        return hidden, (hidden, memory)

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        return run_fused(self.kernel, inputs, state)


class LSTMConfig(CellConfig):
    kind: str = "lstm"

    def build(self, inputs: int, hidden: int) -> Cell:
        return LSTM(inputs, hidden)
