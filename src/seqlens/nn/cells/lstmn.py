"""The long short-term memory-network: an LSTM that attends to its own past (Cheng, Dong and Lapata 2016)."""

from typing import ClassVar, NamedTuple, final

import torch
from jaxtyping import Float
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.cells.base import Cell, CellConfig
from seqlens.nn.linear import Linear


class _Tapes(NamedTuple):
    keys: Float[Tensor, "batch past width"]
    states: Float[Tensor, "batch past hidden_and_memory"]
    recalled: Float[Tensor, "batch hidden"]  # h̃ of the step before


@final
class LSTMN(Cell):
    """An LSTM step from [h̃; c̃] = Σᵢ sᵢ [hᵢ; cᵢ], where s = softmaxᵢ(vᵀ tanh(W hᵢ + U [x; the last h̃])).

    With a recency λ, each score also loses λ for each step of its state's age, and λ is learned.
    """

    def __init__(self, inputs: int, hidden: int, width: int, span: int | None, recency: float) -> None:
        super().__init__()
        self.key = Linear(hidden, width, bias=False)
        self.query = Linear(inputs + hidden, width)
        self.vector = nn.Parameter(torch.randn(width) * width**-0.5)
        self.gates = Linear(inputs + hidden, 4 * hidden)
        self.span = span
        self.recency = nn.Parameter(torch.tensor([recency])) if recency else None

    def start(self, hidden: Float[Tensor, "batch hidden"]) -> Tree:
        return _Tapes(self.key(hidden)[:, None], torch.cat([hidden, torch.zeros_like(hidden)], dim=1)[:, None], hidden)

    def step(self, inputs: Float[Tensor, "batch inputs"], state: Tree) -> tuple[Float[Tensor, "batch hidden"], Tree]:
        keys, states, recalled = state
        query = self.query(torch.cat([inputs, recalled], dim=1))
        scores = (keys + query[:, None]).tanh() @ self.vector
        if self.recency is not None:
            scores = scores + self.recency * torch.arange(1 - scores.shape[1], 1, device=scores.device)
        recalled, memory = (scores.softmax(dim=1)[..., None] * states).sum(dim=1).chunk(2, dim=1)
        i, f, g, o = self.gates(torch.cat([inputs, recalled], dim=1)).chunk(4, dim=1)
        memory = f.sigmoid() * memory + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * memory.tanh()
        written = self._appended(keys, self.key(hidden)), self._appended(states, torch.cat([hidden, memory], dim=1))
        return hidden, _Tapes(*written, recalled)

    def _appended(self, tape: Tensor, entry: Tensor) -> Tensor:
        full = tape.shape[1] == self.span
        return torch.cat([tape[:, 1:] if full else tape, entry[:, None]], dim=1)


class LSTMNConfig(CellConfig):
    """An LSTM that attends to all its earlier states, in place of reading the last (Cheng et al. 2016)."""

    kind: str = "lstmn"
    state_grows: ClassVar[bool] = True
    width: PositiveInt = 32
    """Width of the attention's hidden layer."""
    span: PositiveInt | None = None
    """Earlier states that are kept; by default all. With 1 it is an LSTM."""
    recency: NonNegativeFloat = 0
    """A first liking for recent states. The paper has none, so its cell must learn to tell them from old ones."""

    def build(self, inputs: int, hidden: int) -> Cell:
        return LSTMN(inputs, hidden, self.width, self.span, self.recency)
