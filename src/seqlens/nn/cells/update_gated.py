"""The two cells that blend their state with a candidate: h′ = g h + (1 − g) c."""

from typing import Any, final

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.cells.base import Cell, CellConfig
from seqlens.nn.linear import linear, outer_sum


@final
class UpdateGated(Cell):
    """c = tanh(W x + U (r h) + b), where the gates g and r are sigmoids of x and h.

    With the reset gate r this is the GRU of Cho et al. 2014, and without it the UGRNN of Collins et al. 2017.
    """

    def __init__(self, inputs: int, hidden: int, resets: bool) -> None:
        super().__init__()
        self.resets = resets
        gates = hidden * (1 + resets)
        self.gate_inputs, self.gate_states = _fan_in(gates, inputs), _fan_in(gates, hidden)
        self.candidate_inputs, self.candidate_states = _fan_in(hidden, inputs), _fan_in(hidden, hidden)
        self.gate_bias, self.candidate_bias = nn.Parameter(torch.zeros(gates)), nn.Parameter(torch.zeros(hidden))

    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        gates = (linear(inputs, self.gate_inputs, self.gate_bias) + linear(state, self.gate_states)).sigmoid()
        update, reset = gates.tensor_split([state.shape[1]], dim=1)
        recalled = linear(reset * state if self.resets else state, self.candidate_states)
        candidate = (linear(inputs, self.candidate_inputs, self.candidate_bias) + recalled).tanh()
        hidden = torch.addcmul(candidate, update, state - candidate)
        return hidden, hidden

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        if torch.is_autocast_enabled(inputs.device.type):
            return super().run(inputs, state)
        by_time = inputs.transpose(0, 1).contiguous()
        states = _Recurrence.apply(
            linear(by_time, self.gate_inputs, self.gate_bias),
            linear(by_time, self.candidate_inputs, self.candidate_bias),
            state,
            self.gate_states,
            self.candidate_states,
        )
        return states.transpose(0, 1), states[-1]


class UGRNNConfig(CellConfig):
    """The update-gate RNN (Collins et al. 2017): a GRU without its reset gate."""

    kind: str = "ugrnn"

    def build(self, inputs: int, hidden: int) -> Cell:
        return UpdateGated(inputs, hidden, resets=False)


def _fan_in(outputs: int, inputs: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs) * inputs**-0.5)


class _Recurrence(torch.autograd.Function):
    """The loop over time, given the inputs' products. It works in place, and each weight's gradient is one product."""

    @staticmethod
    def forward(
        ctx: Any, to_gates: Tensor, to_candidates: Tensor, first: Tensor, gate_weight: Tensor, weight: Tensor
    ) -> Tensor:
        time, width = len(to_gates), len(weight)
        resets = len(gate_weight) > width
        gates, candidates = torch.empty_like(to_gates), torch.empty_like(to_candidates)
        states = candidates.new_empty(time + 1, *first.shape)
        states[0] = first
        recalled = torch.empty_like(candidates) if resets else states[:-1]
        gate_map, candidate_map = gate_weight.T.contiguous(), weight.T.contiguous()
        for t in range(time):
            state = states[t]
            gate = torch.addmm(to_gates[t], state, gate_map, out=gates[t]).sigmoid_()
            seen = torch.mul(gate[:, width:], state, out=recalled[t]) if resets else state
            # tanh(x) = 2 σ(2x) − 1, which is quicker on a CPU.
            candidate = torch.addmm(to_candidates[t], seen, candidate_map, beta=2, alpha=2, out=candidates[t])
            candidate.sigmoid_().add_(candidate).sub_(1)
            torch.lerp(candidate, state, gate[:, :width], out=states[t + 1])
        ctx.save_for_backward(gates, candidates, states, recalled, gate_weight, weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, for_states: Tensor) -> tuple[Tensor, ...]:
        gates, candidates, states, recalled, gate_weight, weight = ctx.saved_tensors
        width = len(weight)
        for_gates, for_candidates = torch.empty_like(gates), torch.empty_like(candidates)
        for_state = torch.zeros_like(states[0])
        for t in reversed(range(len(gates))):
            state, gate, candidate, for_gate = states[t], gates[t], candidates[t], for_gates[t]
            for_next = for_state.add_(for_states[t])
            for_state = for_next * gate[:, :width]
            torch.mul(for_next, state - candidate, out=for_gate[:, :width])
            torch.ops.aten.tanh_backward(for_next.sub_(for_state), candidate, grad_input=for_candidates[t])
            if len(gate_weight) > width:
                for_recalled = for_candidates[t] @ weight
                torch.mul(for_recalled, state, out=for_gate[:, width:])
                for_state.addcmul_(for_recalled, gate[:, width:])
            else:
                for_state.addmm_(for_candidates[t], weight)
            torch.ops.aten.sigmoid_backward(for_gate, gate, grad_input=for_gate)
            for_state.addmm_(for_gate, gate_weight)
        return (
            for_gates,
            for_candidates,
            for_state,
            outer_sum(for_gates.flatten(0, 1), states[:-1].flatten(0, 1)),
            outer_sum(for_candidates.flatten(0, 1), recalled.flatten(0, 1)),
        )
