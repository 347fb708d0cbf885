"""Cells with their recurrence cut: F(0, x), without the weights that a zero state would leave unused."""

from typing import Literal, final

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.nn.linear import linear

CutKind = Literal["gru", "ugrnn", "lstm", "tanh"]
_GATES: dict[CutKind, int] = {"gru": 1, "ugrnn": 1, "lstm": 2, "tanh": 0}


@final
class CutCell(nn.Module):
    """From a zero state, with the candidate c = tanh(W x + b) and gates that are sigmoids of x:

    a GRU and a UGRNN both give (1 − g) c, an LSTM gives o tanh(i c), and `tanh`, which has no gate, gives c.
    """

    def __init__(self, kind: CutKind, inputs: int, hidden: int) -> None:
        super().__init__()
        self.kind, self.hidden = kind, hidden
        self.weight = nn.Parameter(torch.randn(hidden * (1 + _GATES[kind]), inputs) * inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(len(self.weight)))

    def forward(self, inputs: Float[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch hidden"]:
        candidate, *gates = linear(inputs, self.weight, self.bias).split(self.hidden, dim=-1)
        if self.kind == "tanh":
            return candidate.tanh()
        if self.kind == "lstm":
            return gates[1].sigmoid() * (gates[0].sigmoid() * candidate.tanh()).tanh()
        return (1 - gates[0].sigmoid()) * candidate.tanh()
