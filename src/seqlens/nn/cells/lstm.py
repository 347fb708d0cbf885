"""Long short-term memory (Hochreiter and Schmidhuber 1997; forget gate by Gers et al. 2000)."""

from typing import Any, cast, final

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.cells.base import Cell, CellConfig, run_fused
from seqlens.nn.kernels.library import can_take, suits_products
from seqlens.nn.kernels.lstm import LSTMSequence, LSTMStep, finish_step
from seqlens.nn.linear import compute_type, linear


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
        weight_ih, weight_hh, bias = self.weights()
        from_inputs = linear(inputs, weight_ih)
        from_hidden = linear(hidden, weight_hh)
        if not (bias.is_cpu and bias.dtype == torch.float32 and can_take("lstm-kernel", from_inputs.dtype)):
            i, f, g, o = (from_inputs + from_hidden).add_(bias).chunk(4, dim=-1)
            memory = f.sigmoid() * memory + i.sigmoid() * g.tanh()
            hidden = o.sigmoid() * memory.tanh()
        elif torch.is_grad_enabled():
            hidden, memory = LSTMStep.apply(from_inputs, from_hidden, bias, memory)
        else:
            hidden, memory = finish_step(from_inputs.add_(from_hidden), bias, memory)
        return hidden, (hidden, memory)

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        if not self._suits_kernel():
            return run_fused(self.kernel, inputs, state)
        batch, time, _ = inputs.shape
        return self.read(inputs, state, torch.full((batch,), time, device=inputs.device))

    def read(
        self,
        inputs: Float[Tensor, "batch time inputs"],
        state: Tree,
        lengths: Int[Tensor, " batch"],
        backwards: bool = False,
        need_last: bool = True,
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        if not self._suits_kernel():
            return super().read(inputs, state, lengths, backwards, need_last)
        weights = self.weights()
        dtype = compute_type(weights[0])
        outputs, hidden, memory = LSTMSequence.apply(inputs, *state, *weights, lengths, backwards, dtype)
        return outputs, (hidden, memory)

    def weights(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return W, U and b. torch keeps b in two parts."""
        kernel: Any = self.kernel
        return kernel.weight_ih_l0, kernel.weight_hh_l0, kernel.bias_ih_l0 + kernel.bias_hh_l0

    def _suits_kernel(self) -> bool:
        weight_hh = cast(Tensor, self.kernel.weight_hh_l0)
        return suits_products("lstm-kernel", weight_hh, compute_type(weight_hh))


class LSTMConfig(CellConfig):
    """Long short-term memory (Hochreiter and Schmidhuber 1997)."""

    kind: str = "lstm"

    def build(self, input_width: int, hidden_width: int) -> Cell:
        return LSTM(input_width, hidden_width)
