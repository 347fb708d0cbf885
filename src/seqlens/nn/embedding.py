"""From token ids to the inputs of an encoder or a decoder."""

from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import in_compute_type
from seqlens.nn.positions import Positions


def embedding_table(size: int, width: int) -> nn.Embedding:
    """Rows of about unit length, which suits an output layer that shares them."""
    table = nn.Embedding(size, width)
    nn.init.normal_(table.weight, std=width**-0.5)
    return table


class TokenInputs(nn.Module):
    def __init__(self, table: nn.Embedding, positions: Positions, dropout: float) -> None:
        super().__init__()
        self.table = table
        self.positions = positions
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Int[Tensor, "batch time"], start: int = 0) -> Float[Tensor, "batch time width"]:
        inputs = self.table(tokens) * self.table.embedding_dim**0.5
        return self.dropout(in_compute_type(self.positions.mark_inputs(inputs, start)))
