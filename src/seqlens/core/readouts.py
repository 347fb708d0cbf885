"""How a model's logits follow from what its decoder holds."""

from dataclasses import dataclass

from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True)
class Readouts:
    """A row for each token that can be output. Unless `exact`, these are slopes around the model's usual states."""

    ids: Int[Tensor, " token"]
    labels: list[str]
    ordinary: Tensor  # which rows stand for text, unlike the end token
    of_context: Float[Tensor, "token value_width"] | None  # reads the top cross-attention's heads, side by side
    of_state: Float[Tensor, "token state_width"] | None  # reads the decoder's state; given only where `exact`
    exact: bool  # logits = of_state · state + of_context · context + a constant
