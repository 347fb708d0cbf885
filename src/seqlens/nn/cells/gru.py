"""The gated recurrent unit (Cho et al. 2014), with its reset gate before the recurrent matrix or after it."""

from typing import Literal, final

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.cells.base import Cell, CellConfig, run_fused
from seqlens.nn.cells.update_gated import UpdateGated
from seqlens.nn.linear import linear


@final
class GRU(Cell):
    """The GRU as torch has it, with the reset gate after the recurrent matrix.

    h′ = z h + (1 − z) tanh(W x + r U h), where the gates r and z are sigmoids of x and h.
    """

    def __init__(self, input_width: int, hidden_width: int) -> None:
        super().__init__()
        self.kernel = nn.GRU(input_width, hidden_width, batch_first=True)  # holds the weights, also for `step`

    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        weight_ih, weight_hh, bias_ih, bias_hh = self.kernel.parameters()
        input_reset, input_update, input_candidate = linear(inputs, weight_ih, bias_ih).chunk(3, dim=-1)
        hidden_reset, hidden_update, hidden_candidate = linear(state, weight_hh, bias_hh).chunk(3, dim=-1)
        reset = (input_reset + hidden_reset).sigmoid()
        candidate = torch.addcmul(input_candidate, reset, hidden_candidate).tanh()
        update = (input_update + hidden_update).sigmoid()
        hidden = torch.addcmul(candidate, update, state - candidate)
        return hidden, hidden

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        if not inputs.is_cuda:  # only cuDNN has a fused GRU
            return super().run(inputs, state)
        outputs, (hidden,) = run_fused(self.kernel, inputs, (state,))
        return outputs, hidden


class GRUConfig(CellConfig):
    """The gated recurrent unit (Cho et al. 2014)."""

    kind: str = "gru"
    reset: Literal["after", "before"] = "after"
    """Where the reset gate acts: before the recurrent matrix, as published, or after it, which cuDNN can fuse."""

    def build(self, input_width: int, hidden_width: int) -> Cell:
        if self.reset == "before":
            return UpdateGated(input_width, hidden_width, has_reset_gate=True)
        return GRU(input_width, hidden_width)
