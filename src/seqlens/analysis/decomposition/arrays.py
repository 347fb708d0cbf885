"""The temporal + input + delta decomposition, for the states of anyone's model."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from seqlens.analysis.decomposition.components import ComponentSums, Occurrences
from seqlens.analysis.layers import Placed
from seqlens.core.errors import SeqlensError

Array = TypeVar("Array")


@dataclass(frozen=True)
class Decomposition(Generic[Array]):
    """Three parts, each shaped like the states. They sum to the states under the mask and are zero outside it."""

    temporal: Array  # the mean state at this position
    input: Array  # the mean of state − temporal over all places where this token was read
    delta: Array  # the rest


@overload
def decompose(
    states: Tensor, tokens: Tensor | ArrayLike, mask: Tensor | ArrayLike | None = None
) -> Decomposition[Tensor]: ...
@overload
def decompose(
    states: ArrayLike, tokens: Tensor | ArrayLike, mask: Tensor | ArrayLike | None = None
) -> Decomposition[NDArray[Any]]: ...
def decompose(states: object, tokens: object, mask: object = None) -> Decomposition[Any]:
    """Split states as in equations 7 to 10 of Aitken et al. 2021, fitting the components on these same states.

    `states` is [batch, time, dim]. `tokens` is [batch, time]: the id that was read at each position. `mask` is
    [batch, time], true or 1 at real positions; without it all are real. The parts are tensors on the device of
    `states`, without gradients, if that is a tensor, and otherwise NumPy arrays.
    """
    values, ids = _as_tensor(states, "states"), _as_tensor(tokens, "tokens")
    real = torch.ones_like(ids, dtype=torch.bool) if mask is None else _as_tensor(mask, "mask")
    _check(values, ids, real)
    real = real.bool()
    # Any integers may stand for tokens, such as hashes, or -100 on the padding.
    ids = ids.long().unique(return_inverse=True)[1]

    places, one_head = Placed(ids, torch.arange(ids.shape[1]).expand(1, *ids.shape)), values.double()[:, None]
    occurrences = Occurrences()
    sums = ComponentSums(occurrences, 1, values.shape[2], torch.float64)
    sums.add(one_head, occurrences.add(places, real, torch.zeros(len(values), dtype=torch.long)))
    parts = sums.fit().split(one_head, places)[:, 0].transpose(0, 1).masked_fill(~real[:, :, None], 0)
    parts = parts.to(values.dtype) if values.is_floating_point() else parts
    return Decomposition(*(parts.to(states.device) if isinstance(states, Tensor) else parts.numpy()))


def _as_tensor(value: object, name: str) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach().cpu()
    try:
        # A copy, since torch takes neither reversed nor read-only arrays.
        return torch.from_numpy(np.array(value, order="C"))
    except (TypeError, ValueError, RuntimeError) as error:
        raise SeqlensError(
            f"decompose: `{name}` must be a tensor or a rectangular array of numbers. "
            "Pad sequences to one length and mark the real positions in `mask`."
        ) from error


def _check(states: Tensor, tokens: Tensor, mask: Tensor) -> None:
    if states.ndim != 3 or not states.numel() or states.is_complex():
        raise SeqlensError(
            f"decompose: `states` must be real numbers shaped [batch, time, dim], with no size of 0, "
            f"not {list(states.shape)}. For a single sequence, pass states[None]."
        )
    for name, tensor in (("tokens", tokens), ("mask", mask)):
        if tensor.shape != states.shape[:2]:
            raise SeqlensError(
                f"decompose: `{name}` must be [batch, time], which is {list(states.shape[:2])} for these states, "
                f"not {list(tensor.shape)}."
            )
    if tokens.is_floating_point() or tokens.is_complex():
        raise SeqlensError(f"decompose: `tokens` must be integer ids, not {tokens.dtype}.")
    if not ((mask == 0) | (mask == 1)).all():
        raise SeqlensError("decompose: `mask` must be true or 1 at real positions, and false or 0 on the padding.")
