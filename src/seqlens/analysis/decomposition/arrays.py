"""`seqlens.decompose`: the temporal, input and delta components of the states of any model."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from seqlens.analysis.decomposition.components import ComponentSums
from seqlens.analysis.decomposition.occurrences import Occurrences
from seqlens.analysis.layers import TokenPositions
from seqlens.core.errors import SeqlensError

Array = TypeVar("Array")


@dataclass(frozen=True)
class Decomposition(Generic[Array]):
    """The three components of some states, each [batch, time, dim].

    They sum to the states under the mask, and are zero outside it.

    Attributes:
        temporal: μ(t), the mean state at this position.
        input: χ(x), the mean of state − μ over all places where this token was read.
        delta: Δ, the rest, which depends on the context or on token and position together.
    """

    temporal: Array
    input: Array
    delta: Array


@overload
def decompose(
    states: Tensor, tokens: Tensor | ArrayLike, mask: Tensor | ArrayLike | None = None
) -> Decomposition[Tensor]: ...
@overload
def decompose(
    states: ArrayLike, tokens: Tensor | ArrayLike, mask: Tensor | ArrayLike | None = None
) -> Decomposition[NDArray[Any]]: ...
def decompose(states: object, tokens: object, mask: object = None) -> Decomposition[Any]:
    """Split hidden states into temporal, input and delta components: h = μ(t) + χ(x) + Δ.

    These are equations 7 to 10 of Aitken et al. 2021. μ(t) is the mean state at position t, χ(x) is the mean of h − μ
    over all places where token x was read, and Δ is the rest. The means are taken over the given states, so a token
    that occurs only once has a delta of zero.

    Args:
        states: [batch, time, dim], a tensor or an array of real numbers. Position t is the index along `time`, so pad
            sequences on the right.
        tokens: [batch, time], the id of the token that was read at each position. Any integers will do. A decoder
            reads the token that it wrote at the step before.
        mask: [batch, time], true or 1 at real positions, and false or 0 on the padding. Without it, all are real.

    Returns:
        An object whose `temporal`, `input` and `delta` are each [batch, time, dim]. They sum to `states` under the
        mask and are zero outside it. If `states` is a tensor, they are tensors on its device, without gradients.
        Otherwise they are NumPy arrays. They keep the dtype of floating-point states, and are float64 for others.

    Raises:
        SeqlensError: If an argument has the wrong shape or type.
    """
    vectors = _as_tensor(states, "states")
    ids = _as_tensor(tokens, "tokens")
    is_real = torch.ones_like(ids, dtype=torch.bool) if mask is None else _as_tensor(mask, "mask")
    _check_arguments(vectors, ids, is_real)

    components = _fit_and_split(vectors.double(), ids.long(), is_real.bool())
    if vectors.is_floating_point():
        components = components.to(vectors.dtype)
    if isinstance(states, Tensor):
        return Decomposition(*components.to(states.device))
    return Decomposition(*components.numpy())


def _fit_and_split(
    states: Float[Tensor, "batch time dim"], ids: Int[Tensor, "batch time"], mask: Bool[Tensor, "batch time"]
) -> Float[Tensor, "3 batch time dim"]:
    batch_size, length, width = states.shape
    # Any integers may stand for tokens, such as hashes, or -100 on the padding. So they are numbered from 0.
    _, ids = ids.unique(return_inverse=True)
    positions = TokenPositions(ids, torch.arange(length).expand(1, batch_size, length))
    as_one_head = states[:, None]

    occurrences = Occurrences()
    groups = occurrences.add(positions, mask, fold_of_example=torch.zeros(batch_size, dtype=torch.long))
    sums = ComponentSums(occurrences, num_heads=1, width=width, dtype=torch.float64)
    sums.add(as_one_head, groups)
    components = sums.fit().split(as_one_head, positions)[:, 0]
    return components.transpose(0, 1).masked_fill(~mask[:, :, None], 0)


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


def _check_arguments(states: Tensor, tokens: Tensor, mask: Tensor) -> None:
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
