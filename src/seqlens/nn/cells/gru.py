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
    """h′ = z h + (1 − z) tanh(W x + r U h), where the gates r and z are sigmoids of x and h."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.kernel = nn.GRU(inputs, hidden, batch_first=True)

    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        w, u, w_bias, u_bias = self.kernel.parameters()
        input_r, input_z, input_candidate = linear(inputs, w, w_bias).chunk(3, dim=-1)
        hidden_r, hidden_z, hidden_candidate = linear(state, u, u_bias).chunk(3, dim=-1)
        candidate = torch.addcmul(input_candidate, (input_r + hidden_r).sigmoid(), hidden_candidate).tanh()
        hidden = torch.addcmul(candidate, (input_z + hidden_z).sigmoid(), state - candidate)
        return hidden, hidden

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        if not inputs.is_cuda:  # only cuDNN has a fused GRU
            return super().run(inputs, state)
        outputs, (hidden,) = run_fused(self.kernel, inputs, (state,))
        return outputs, hidden


class GRUConfig(CellConfig):
    kind: str = "gru"
    reset: Literal["after", "before"] = "after"
    """Where the reset gate acts: before the recurrent matrix, as published, or after it, which cuDNN can fuse."""

    def build(self, inputs: int, hidden: int) -> Cell:
        return GRU(inputs, hidden) if self.reset == "after" else UpdateGated(inputs, hidden, resets=True)
