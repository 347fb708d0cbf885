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
        gates = linear(inputs, w, w_bias + u_bias)
        if torch.is_grad_enabled():
            i, f, g, o = (gates + linear(hidden, u)).chunk(4, dim=-1)
            memory = f.sigmoid() * memory + i.sigmoid() * g.tanh()
            hidden = o.sigmoid() * memory.tanh()
        else:
            hidden, memory, _ = open_gates(gates.add_(linear(hidden, u)), memory)
        return hidden, (hidden, memory)

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        return run_fused(self.kernel, inputs, state)


class LSTMConfig(CellConfig):
    kind: str = "lstm"

    def build(self, inputs: int, hidden: int) -> Cell:
        return LSTM(inputs, hidden)


def open_gates(gates: Float[Tensor, "batch gates"], memory: Float[Tensor, "batch hidden"]) -> tuple[Tensor, ...]:
    """h′, c′ and tanh(c′), where no gradient is recorded. `gates` is left holding σ(i), σ(f), tanh(g) and σ(o)."""
    i, f, g, o = gates.chunk(4, dim=-1)
    g.add_(g)
    gates.sigmoid_()
    memory = (f * memory).addcmul_(i, g.add_(g).sub_(1))
    squashed = quick_tanh(memory)
    return o * squashed, memory, squashed


def quick_tanh(inputs: Tensor) -> Tensor:
    """2 σ(2x) − 1, where no gradient is recorded. torch's sigmoid is up to three times as fast as its tanh."""
    half = (inputs + inputs).sigmoid_()
    return half.add_(half).sub_(1)
