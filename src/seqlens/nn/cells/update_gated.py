"""The two cells that blend their state with a candidate: h′ = g h + (1 − g) c."""

from typing import Any, final

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core import fast_paths
from seqlens.core.steppable import Tree
from seqlens.nn.cells.base import Cell, CellConfig
from seqlens.nn.linear import linear
from seqlens.nn.products import outer_sum


@final
class UpdateGated(Cell):
    """A cell with an update gate g, and optionally a reset gate r before the recurrent matrix.

    The candidate is c = tanh(W x + U (r h) + b), and the gates are sigmoids of x and h. With the reset gate this is the
    GRU of Cho et al. 2014, and without it the UGRNN of Collins et al. 2017.
    """

    def __init__(self, input_width: int, hidden_width: int, has_reset_gate: bool) -> None:
        super().__init__()
        self.has_reset_gate = has_reset_gate
        gate_width = 2 * hidden_width if has_reset_gate else hidden_width
        # Each matrix is named for what it feeds and what it reads. The update gate's rows come first.
        self.gate_inputs = _fan_in_normal(gate_width, input_width)
        self.gate_states = _fan_in_normal(gate_width, hidden_width)
        self.candidate_inputs = _fan_in_normal(hidden_width, input_width)
        self.candidate_states = _fan_in_normal(hidden_width, hidden_width)
        self.gate_bias = nn.Parameter(torch.zeros(gate_width))
        self.candidate_bias = nn.Parameter(torch.zeros(hidden_width))

    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        gates = (linear(inputs, self.gate_inputs, self.gate_bias) + linear(state, self.gate_states)).sigmoid()
        update, reset = gates.tensor_split([state.shape[1]], dim=1)
        reset_state = reset * state if self.has_reset_gate else state
        from_state = linear(reset_state, self.candidate_states)
        candidate = (linear(inputs, self.candidate_inputs, self.candidate_bias) + from_state).tanh()
        hidden = torch.addcmul(candidate, update, state - candidate)
        return hidden, hidden

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        if torch.is_autocast_enabled(inputs.device.type) or not fast_paths.take("update-gate-loop"):
            return super().run(inputs, state)
        time_first = inputs.transpose(0, 1).contiguous()
        input_gates = linear(time_first, self.gate_inputs, self.gate_bias)
        input_candidates = linear(time_first, self.candidate_inputs, self.candidate_bias)
        states = _Recurrence.apply(input_gates, input_candidates, state, self.gate_states, self.candidate_states)
        return states.transpose(0, 1), states[-1]


class UGRNNConfig(CellConfig):
    """The update-gate RNN (Collins et al. 2017): a GRU without its reset gate."""

    kind: str = "ugrnn"

    def build(self, input_width: int, hidden_width: int) -> Cell:
        return UpdateGated(input_width, hidden_width, has_reset_gate=False)


def _fan_in_normal(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, columns) * columns**-0.5)


class _Recurrence(torch.autograd.Function):
    """The loop of `UpdateGated.step` over time, with its backward pass written out.

    It works in place, and each weight's gradient is one product over all steps. Time is the first dimension.
    """

    @staticmethod
    def forward(
        ctx: Any,
        input_gates: Tensor,  # [time, batch, gates]: the inputs' part of the gates, with the bias
        input_candidates: Tensor,  # [time, batch, hidden]: the same for the candidates
        first_state: Tensor,  # [batch, hidden]
        gate_weight: Tensor,  # [gates, hidden]
        candidate_weight: Tensor,  # [hidden, hidden]
    ) -> Tensor:
        time = len(input_gates)
        width = len(candidate_weight)
        has_reset_gate = len(gate_weight) > width
        gates = torch.empty_like(input_gates)
        candidates = torch.empty_like(input_candidates)
        states = candidates.new_empty(time + 1, *first_state.shape)
        states[0] = first_state
        reset_states = torch.empty_like(candidates) if has_reset_gate else states[:-1]
        gate_map = gate_weight.T.contiguous()
        candidate_map = candidate_weight.T.contiguous()

        for t in range(time):
            state = reset_state = states[t]
            gate = torch.addmm(input_gates[t], state, gate_map, out=gates[t]).sigmoid_()
            if has_reset_gate:
                reset_state = torch.mul(gate[:, width:], state, out=reset_states[t])
            # tanh(x) = 2 σ(2x) − 1, which is quicker on a CPU.
            candidate = torch.addmm(input_candidates[t], reset_state, candidate_map, beta=2, alpha=2, out=candidates[t])
            candidate.sigmoid_().add_(candidate).sub_(1)
            torch.lerp(candidate, state, gate[:, :width], out=states[t + 1])

        ctx.save_for_backward(gates, candidates, states, reset_states, gate_weight, candidate_weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, ...]:
        gates, candidates, states, reset_states, gate_weight, candidate_weight = ctx.saved_tensors
        width = len(candidate_weight)
        has_reset_gate = len(gate_weight) > width
        # These two end up as the gradients before the sigmoid and the tanh.
        grad_gates = torch.empty_like(gates)
        grad_candidates = torch.empty_like(candidates)
        grad_state = torch.zeros_like(states[0])

        for t in reversed(range(len(gates))):
            state = states[t]
            gate = gates[t]
            candidate = candidates[t]
            grad_gate = grad_gates[t]
            grad_candidate = grad_candidates[t]

            # Through h′ = g h + (1 − g) c.
            grad_next_state = grad_state.add_(grad_outputs[t])
            grad_state = grad_next_state * gate[:, :width]
            torch.mul(grad_next_state, state - candidate, out=grad_gate[:, :width])
            torch.ops.aten.tanh_backward(grad_next_state.sub_(grad_state), candidate, grad_input=grad_candidate)

            # Through U (r h).
            if has_reset_gate:
                grad_reset_state = grad_candidate @ candidate_weight
                torch.mul(grad_reset_state, state, out=grad_gate[:, width:])
                grad_state.addcmul_(grad_reset_state, gate[:, width:])
            else:
                grad_state.addmm_(grad_candidate, candidate_weight)

            # Through the gates.
            torch.ops.aten.sigmoid_backward(grad_gate, gate, grad_input=grad_gate)
            grad_state.addmm_(grad_gate, gate_weight)

        grad_gate_weight = outer_sum(grad_gates.flatten(0, 1), states[:-1].flatten(0, 1))
        grad_candidate_weight = outer_sum(grad_candidates.flatten(0, 1), reset_states.flatten(0, 1))
        return grad_gates, grad_candidates, grad_state, grad_gate_weight, grad_candidate_weight
