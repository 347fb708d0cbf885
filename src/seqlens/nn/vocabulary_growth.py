"""Carrying trained weights over into a part that was built for a larger vocabulary."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Int
from torch import Tensor, nn

from seqlens.core.constants import SPECIAL_LABELS


class Growth(NamedTuple):
    """How the vocabulary of one side has grown.

    Attributes:
        new_ids: The id that each old id has become.
        size: The number of ids now.
        twins: For some of the added ids, the old id that the token was read as until now.
    """

    new_ids: Int[Tensor, " old_size"]
    size: int
    twins: dict[int, int]

    @property
    def is_added(self) -> Bool[Tensor, " size"]:
        return torch.ones(self.size, dtype=torch.bool).index_fill(0, self.new_ids, False)


def inherit_tensors(module: nn.Module, base: nn.Module, growth: Growth) -> None:
    """Copy the tensors of `base` into a module of its kind. Any that is larger there must have a row for each id."""
    old_tensors = base.state_dict()
    for name, tensor in module.state_dict(keep_vars=True).items():
        inherit_rows(tensor, old_tensors[name], growth)


@torch.no_grad()
def inherit_rows(tensor: Tensor, old: Tensor, growth: Growth) -> None:
    """Copy each old id's row to its new place. An added token's weights are its twin's, if it has one.

    Other added weights are moved to lie around the mean of the old ones (Hewitt 2021). Left as they were drawn, a few
    thousand rows of an output layer would take most of the probability.
    """
    if tensor.shape == old.shape:
        tensor.copy_(old)
        return
    tensor[growth.new_ids] = old
    if isinstance(tensor, nn.Parameter):
        is_added = growth.is_added
        tensor[is_added] += old[len(SPECIAL_LABELS) :].mean(dim=0) - tensor[is_added].mean(dim=0)
        tensor[list(growth.twins)] = old[list(growth.twins.values())]
