"""What every recurrent cell does."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import ClassVar

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.registry import Part
from seqlens.core.steppable import Tree
from seqlens.nn.linear import repeated_weights


class Cell(nn.Module, ABC):
    """A subclass defines `step`, and `run` too if it knows a quicker way through a sequence."""

    def start(self, hidden: Float[Tensor, "batch hidden"]) -> Tree:
        """The state in which the cell's last output was `hidden`."""
        return hidden

    @abstractmethod
    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        """The output and the next state."""

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        outputs = []
        with repeated_weights():
            for step_inputs in inputs.unbind(1):
                output, state = self.step(step_inputs, state)
                outputs.append(output)
        return torch.stack(outputs, dim=1), state

    def forward(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        if inputs.shape[1] > 1:
            return self.run(inputs, state)
        output, state = self.step(inputs.squeeze(1), state)
        return output.unsqueeze(1), state


class CellConfig(Part, ABC):
    state_grows: ClassVar[bool] = False  # with each step, so that the states of two sequences may differ in size

    @abstractmethod
    def build(self, inputs: int, hidden: int) -> Cell: ...


def run_fused(kernel: nn.RNNBase, inputs: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Run one of torch's own recurrent layers. On a GPU it stays in float32, where autocast would pick float16."""
    mixed = inputs.is_cpu and torch.is_autocast_enabled("cpu")
    dtype = torch.get_autocast_dtype("cpu") if mixed else next(kernel.parameters()).dtype
    first = tuple(part.to(dtype).unsqueeze(0).contiguous() for part in state)
    with torch.autocast(inputs.device.type, enabled=mixed):
        outputs, last = kernel(inputs.to(dtype), first if len(first) > 1 else first[0])
    return outputs, tuple(part.squeeze(0) for part in (last if len(first) > 1 else [last]))


def run_to_ends(cell: nn.Module, inputs: Tensor, state: Tree, lengths: Int[Tensor, " batch"]) -> tuple[Tensor, Tree]:
    """The outputs, and each example's state after its own last input."""
    if isinstance(state, Tensor):  # the state is the output
        output = cell(inputs, state)[0]
        return output, output[torch.arange(len(output), device=output.device), lengths - 1]
    # A fused kernel shows the rest of its state only where it stops, so it is stopped wherever an example ends.
    outputs, last = [], state
    for begin, end in pairwise(sorted({0, *lengths.tolist(), inputs.shape[1]})):
        output, state = cell(inputs[:, begin:end], state)
        outputs.append(output)
        last = tuple(torch.where(lengths[:, None] == end, new, old) for new, old in zip(state, last, strict=True))
    return torch.cat(outputs, dim=1), last
