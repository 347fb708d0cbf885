"""Simple recurrent cells, which have no gates and differ only in their activation."""

from collections.abc import Callable
from typing import final

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.cells.base import Cell, CellConfig
from seqlens.nn.linear import Linear


@final
class Elman(Cell):
    """The simple recurrent cell, h′ = f(W x + U h + b), with the activation f (Elman 1990)."""

    def __init__(self, input_width: int, hidden_width: int, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.from_inputs = Linear(input_width, hidden_width)
        self.from_hidden = Linear(hidden_width, hidden_width, bias=False)
        self.activation = activation

    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        hidden = self.activation(self.from_inputs(inputs) + self.from_hidden(state))
        return hidden, hidden


class SigmoidConfig(CellConfig):
    """A cell without gates: h′ = σ(W x + U h + b) (Elman 1990)."""

    kind: str = "sigmoid"

    def build(self, input_width: int, hidden_width: int) -> Cell:
        return Elman(input_width, hidden_width, torch.sigmoid)


class TanhConfig(CellConfig):
    """A cell without gates: h′ = tanh(W x + U h + b)."""

    kind: str = "tanh"

    def build(self, input_width: int, hidden_width: int) -> Cell:
        return Elman(input_width, hidden_width, torch.tanh)


class ReLUConfig(CellConfig):
    """h′ = max(0, W x + U h + b), starting from U = I, b = 0 and a small W (Le, Jaitly and Hinton 2015)."""

    kind: str = "relu"

    def build(self, input_width: int, hidden_width: int) -> Cell:
        cell = Elman(input_width, hidden_width, torch.relu)
        nn.init.eye_(cell.from_hidden.weight)
        nn.init.normal_(cell.from_inputs.weight, std=0.001)
        nn.init.zeros_(cell.from_inputs.bias)
        return cell
