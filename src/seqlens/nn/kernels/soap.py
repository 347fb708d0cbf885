"""The two passes of `soap.c` over one weight. `training/optimizers/soap.py` has the plain version."""

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.nn.kernels.library import call, threads_for


def update_covariances(
    grad: Float[Tensor, "height width"],
    row_covariances: Float[Tensor, "block rows rows"],
    column_covariances: Float[Tensor, "block columns columns"],
    rate: float,
    dtype: torch.dtype,
) -> None:
    """Move each block's covariances towards G Gᵀ and Gᵀ G, multiplying in `dtype`."""
    rows = row_covariances.shape[1]
    sizes = (*grad.shape, rows, column_covariances.shape[1])
    threads = threads_for(grad.numel() * rows)
    call(dtype, "soap_covariances", *sizes, grad.contiguous(), row_covariances, column_covariances, rate, threads)


def update_weight(
    weight: Float[Tensor, "height width"],
    grad: Float[Tensor, "height width"],
    moments: tuple[Tensor, Tensor],
    bases: tuple[Tensor, Tensor],
    step: int,
    constants: tuple[float, float, float, float],
) -> None:
    """Take a step of Adam in the eigenbases, in place.

    Args:
        weight: A contiguous weight in float32.
        grad: Its gradient.
        moments: Adam's means and squares, each [block, rows, columns].
        bases: The bases of the rows and of the columns, in the type to multiply in.
        step: The number of this step, from 1.
        constants: The learning rate, β₁, β₂ and ε.
    """
    _, rows, columns = moments[0].shape
    assert weight.is_contiguous() and grad.dtype == torch.float32
    tensors = (grad.contiguous(), weight, *moments, *bases)
    threads = threads_for(weight.numel() * rows)
    call(bases[0].dtype, "soap_update", *weight.shape, rows, columns, *tensors, step, *map(float, constants), threads)
