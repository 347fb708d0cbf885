"""The base classes of recurrent cells, and the ways of running a cell over a sequence."""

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
    """The base class of recurrent cells.

    To add one, define `step`, and register a `CellConfig` that builds it in `CELLS`. Override `start` if the state is
    more than the last output, and `run` if there is a quicker way through a sequence than a loop over `step`.

    The state is the last output, [batch, hidden], or else a tuple of batch-first tensors. A beam search reorders its
    rows, so nothing about a sequence may be kept on the module.
    """

    def start(self, hidden: Float[Tensor, "batch hidden"]) -> Tree:
        """Return the first state, as if the cell's last output had been `hidden`."""
        return hidden

    @abstractmethod
    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        """Take one time step.

        Args:
            inputs: The input at this step.
            state: What `start` or the step before returned. It must not be changed in place.

        Returns:
            The output and the next state.
        """

    def run(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        """Take all the steps of a sequence, padding included, and return their outputs and the last state."""
        outputs = []
        with repeated_weights():
            for step_inputs in inputs.unbind(1):
                output, state = self.step(step_inputs, state)
                outputs.append(output)
        return torch.stack(outputs, dim=1), state

    def forward(
        self, inputs: Float[Tensor, "batch time inputs"], state: Tree
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        """Call `run`, or `step` if there is only one time step. Decoders use this."""
        if inputs.shape[1] > 1:
            return self.run(inputs, state)
        output, state = self.step(inputs.squeeze(1), state)
        return output.unsqueeze(1), state

    def read(
        self,
        inputs: Float[Tensor, "batch time inputs"],
        state: Tree,
        lengths: Int[Tensor, " batch"],
        backwards: bool = False,
        need_last: bool = True,
    ) -> tuple[Float[Tensor, "batch time hidden"], Tree]:
        """Read padded sequences, as an encoder does.

        Args:
            inputs: The sequences, padded at their ends.
            state: The first state.
            lengths: The length of each sequence.
            backwards: Whether each is read from its end to its start.
            need_last: Whether the last state is wanted. If not, anything may be returned in its place.

        Returns:
            The output at each input, which means nothing at padding, and each sequence's state after its last step.
        """
        if backwards:
            # Padding then comes last here too, and needs no packing, which would rule out torch's fused kernel.
            indices = _mirror_indices(lengths, inputs.shape[1])
            outputs, state = self.read(_select(inputs, indices), state, lengths, need_last=need_last)
            return _select(outputs, indices), state
        if need_last:
            return _run_to_ends(self, inputs, state, lengths)
        return self(inputs, state)


class CellConfig(Part, ABC):
    """The base class for the settings of a cell, `model.encoder.cell` or `model.decoder.cell`.

    Attributes:
        state_grows: Whether the state gets larger with each step. The last states of sequences of different lengths
            then form no batch, and cannot be handed to another cell.
    """

    state_grows: ClassVar[bool] = False

    @abstractmethod
    def build(self, input_width: int, hidden_width: int) -> Cell:
        """Make one layer, for one direction, whose inputs and outputs have these widths."""


def run_fused(rnn: nn.RNNBase, inputs: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Run one of torch's own recurrent layers. On a GPU it stays in float32, where autocast would pick float16.

    Args:
        rnn: One batch-first layer that reads in one direction.
        inputs: [batch, time, inputs].
        state: (h,) for a GRU or (h, c) for an LSTM, each [batch, hidden].

    Returns:
        The outputs, [batch, time, hidden], and the last state in the form of `state`.
    """
    mixed_precision = inputs.is_cpu and torch.is_autocast_enabled("cpu")
    dtype = torch.get_autocast_dtype("cpu") if mixed_precision else next(rnn.parameters()).dtype
    first_state = tuple(part.to(dtype).unsqueeze(0).contiguous() for part in state)
    with torch.autocast(inputs.device.type, enabled=mixed_precision):
        if len(first_state) > 1:
            outputs, last_state = rnn(inputs.to(dtype), first_state)
        else:
            outputs, last_hidden = rnn(inputs.to(dtype), first_state[0])
            last_state = (last_hidden,)
    return outputs, tuple(part.squeeze(0) for part in last_state)


def _mirror_indices(lengths: Int[Tensor, " batch"], time: int) -> Tensor:
    """Return indices into the flattened [batch × time] that reverse each sequence and leave its padding in place."""
    positions = torch.arange(time, device=lengths.device)
    row_starts = torch.arange(len(lengths), device=lengths.device) * time
    mirrored = torch.where(positions < lengths[:, None], lengths[:, None] - 1 - positions, positions)
    return (row_starts[:, None] + mirrored).flatten()


def _select(sequences: Tensor, indices: Tensor) -> Tensor:
    return sequences.flatten(0, 1).index_select(0, indices).view(sequences.shape)


def _run_to_ends(cell: Cell, inputs: Tensor, state: Tree, lengths: Int[Tensor, " batch"]) -> tuple[Tensor, Tree]:
    """Run a cell over padded sequences, and return its outputs and each sequence's state after its own last input."""
    if isinstance(state, Tensor):  # the state is the output
        outputs, _ = cell(inputs, state)
        rows = torch.arange(len(outputs), device=outputs.device)
        return outputs, outputs[rows, lengths - 1]

    # A fused kernel shows the rest of its state only where it stops, so it is stopped wherever a sequence ends.
    stops = sorted({0, *lengths.tolist(), inputs.shape[1]})
    segments = []
    last_state = state
    for begin, end in pairwise(stops):
        segment, state = cell(inputs[:, begin:end], state)
        segments.append(segment)
        ends_here = lengths[:, None] == end
        last_state = tuple(torch.where(ends_here, new, old) for new, old in zip(state, last_state, strict=True))
    return torch.cat(segments, dim=1), last_state
