"""Cells with their recurrence cut: F(0, x), without the weights that a zero state would leave unused."""

from typing import Literal, final

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.nn.linear import linear

CutKind = Literal["gru", "ugrnn", "lstm", "tanh"]
_GATE_COUNTS: dict[CutKind, int] = {"gru": 1, "ugrnn": 1, "lstm": 2, "tanh": 0}


@final
class CutCell(nn.Module):
    """A feed-forward layer that computes what a recurrent cell would from a zero state.

    The candidate is c = tanh(W x + b), and the gates are sigmoids of x. A GRU and a UGRNN both give (1 − g) c, an LSTM
    gives o tanh(i c), and `tanh`, which has no gate, gives c.
    """

    def __init__(self, kind: CutKind, input_width: int, hidden_width: int) -> None:
        super().__init__()
        self.kind = kind
        self.hidden_width = hidden_width
        rows = hidden_width * (1 + _GATE_COUNTS[kind])  # the candidate's, then those of each gate
        self.weight = nn.Parameter(torch.randn(rows, input_width) * input_width**-0.5)
        self.bias = nn.Parameter(torch.zeros(rows))

    def forward(self, inputs: Float[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch hidden"]:
        candidate, *gates = linear(inputs, self.weight, self.bias).split(self.hidden_width, dim=-1)
        if self.kind == "tanh":
            return candidate.tanh()
        if self.kind == "lstm":
            input_gate, output_gate = gates
            return output_gate.sigmoid() * (input_gate.sigmoid() * candidate.tanh()).tanh()
        (update_gate,) = gates
        return (1 - update_gate.sigmoid()) * candidate.tanh()
