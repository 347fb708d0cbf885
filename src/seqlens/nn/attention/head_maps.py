"""A linear map of its own for each head."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.nn.linear import Linear


class HeadMaps(nn.ModuleList):
    def __init__(self, heads: int, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(Linear(inputs, outputs, bias=bias) for _ in range(heads))

    def forward(self, heads: Float[Tensor, "batch head time inputs"]) -> Float[Tensor, "batch head time outputs"]:
        if len(self) == 1:
            return self[0](heads)
        return torch.stack([layer(head) for layer, head in zip(self, heads.unbind(1), strict=True)], dim=1)
