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
    """The LSTM cell. Its state is the output h and the memory c.

    c′ = σ(f) c + σ(i) tanh(g) and h′ = σ(o) tanh(c′), where i, f, g, o = W x + U h + b.
    """

    def __init__(self, input_width: int, hidden_width: int) -> None:
        super().__init__()
        self.kernel = nn.LSTM(input_width, hidden_width, batch_first=True)  # holds the weights, also for `step`

    def start(self, hidden: Float[Tensor, "batch hidden"]) -> Tree:
        return hidden, torch.zeros_like(hidden)

    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        hidden, memory = state
        weight_ih, weight_hh, bias_ih, bias_hh = self.kernel.parameters()
        gates = linear(inputs, weight_ih, bias_ih + bias_hh)
        if torch.is_grad_enabled():
            i, f, g, o = (gates + linear(hidden, weight_hh)).chunk(4, dim=-1)
            memory = f.sigmoid() * memory + i.sigmoid() * g.tanh()
            hidden = o.sigmoid() * memory.tanh()
        else:
            gates.add_(linear(hidden, weight_hh))
            hidden, memory, _ = apply_gates_in_place(gates, memory)
        return hidden, (hidden, memory)

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        return run_fused(self.kernel, inputs, state)


class LSTMConfig(CellConfig):
    """Long short-term memory (Hochreiter and Schmidhuber 1997)."""

    kind: str = "lstm"

    def build(self, input_width: int, hidden_width: int) -> Cell:
        return LSTM(input_width, hidden_width)


def apply_gates_in_place(
    gates: Float[Tensor, "batch gates"], memory: Float[Tensor, "batch hidden"]
) -> tuple[Tensor, ...]:
    """Finish an LSTM step where no gradient is recorded.

    Args:
        gates: i, f, g and o side by side. They are overwritten with σ(i), σ(f), tanh(g) and σ(o).
        memory: c, which is left as it is.

    Returns:
        h′, c′ and tanh(c′).
    """
    i, f, g, o = gates.chunk(4, dim=-1)
    # tanh(g) = 2 σ(2g) − 1, so one sigmoid serves all four gates.
    g.add_(g)
    gates.sigmoid_()
    g.add_(g).sub_(1)
    memory = (f * memory).addcmul_(i, g)
    tanh_memory = fast_tanh(memory)
    return o * tanh_memory, memory, tanh_memory


def fast_tanh(inputs: Tensor) -> Tensor:
    """Compute tanh(x) as 2 σ(2x) − 1 where no gradient is recorded. torch's sigmoid is up to three times as fast."""
    sigmoid = (inputs + inputs).sigmoid_()
    return sigmoid.add_(sigmoid).sub_(1)
