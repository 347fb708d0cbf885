"""Matrix products on a CPU where no gradient is recorded, as inside an `autograd.Function`.

PyTorch multiplies bfloat16 with oneDNN, and on some processors float32 is best sent there too. oneDNN generates code
for each new shape, which takes longer than the product itself, and nearly every batch has a new number of rows. So the
rows are rounded up to a few sizes.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from seqlens.core import fast_paths
from seqlens.core.device import onednn_beats_blas

_ONEDNN_FROM = 1 << 20  # multiplications; below this, setting the call up costs more than it saves
_MIN_ROW_UNIT = 16
_SIZES_IN_AN_OCTAVE = 8


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return inputs · weightᵀ + bias, for inputs [..., inputs] and a weight [outputs, inputs] of one type."""
    if _goes_to_onednn(inputs, weight) and not torch.is_autocast_enabled("cpu"):
        return torch.ops.mkldnn._linear_pointwise(inputs, _dense(weight), bias, "none", [], "")
    return F.linear(inputs, weight, bias)


def outer_sum(left: Float[Tensor, "rows m"], right: Float[Tensor, "rows n"]) -> Float[Tensor, "m n"]:
    """Return leftᵀ · right, the sum of the rows' outer products, which is the form of a weight's gradient."""
    # oneDNN copies its first operand when that is transposed, so the smaller one goes first.
    if left.shape[1] > right.shape[1] and _goes_to_onednn(right.T, left.T):
        return product(right.T, left.T).T
    return product(left.T, right.T)


def add_outer_sum(total: Float[Tensor, "m n"], left: Float[Tensor, "rows m"], right: Float[Tensor, "rows n"]) -> None:
    """Add leftᵀ · right to `total` in place."""
    if left.dtype == total.dtype and not _goes_to_onednn(left.T, right.T):
        total.addmm_(left.T, right)
    else:
        total += outer_sum(left, right)


def uses_onednn(inputs: Tensor, weight: Tensor, dtype: torch.dtype) -> bool:
    """Return whether oneDNN would compute inputs · weightᵀ in `dtype`."""
    if dtype == torch.bfloat16:
        return inputs.is_cpu
    return dtype == inputs.dtype and _goes_to_onednn(inputs, weight)


def rounded_row_count(rows: int, dtype: torch.dtype) -> int:
    """Return how many rows a product in `dtype` should be given, to hold `rows`. It adds about 5%."""
    generates_code = dtype == torch.bfloat16 or (dtype == torch.float32 and _has_onednn_product())
    if not (generates_code and fast_paths.take("rounded-rows")):
        return rows
    unit = max(_MIN_ROW_UNIT, (1 << rows.bit_length()) // (2 * _SIZES_IN_AN_OCTAVE))
    return -(-rows // unit) * unit


def as_rows(tensor: Tensor, dtype: torch.dtype, count: int) -> Float[Tensor, "count width"]:
    """Return a tensor [..., width] as `count` contiguous rows of `dtype`. Those beyond its own are zero."""
    width = tensor.shape[-1]
    rows = tensor.numel() // width
    if rows == count:
        return tensor.to(dtype).contiguous().view(rows, width)
    padded = empty_rows(rows, count, width, dtype)
    padded[:rows].view(tensor.shape).copy_(tensor)
    return padded


def empty_rows(rows: int, count: int, width: int, dtype: torch.dtype) -> Float[Tensor, "count width"]:
    """Return `count` rows, of which the first `rows` are yet to be written, and the others are zero."""
    padded = torch.empty(count, width, dtype=dtype, device="cpu")
    if count > rows:
        padded[rows:].zero_()
    return padded


def _goes_to_onednn(inputs: Tensor, weight: Tensor) -> bool:
    """Return whether a float32 product is sent to oneDNN in place of the BLAS."""
    return (
        inputs.dtype == torch.float32
        and inputs.is_cpu
        and inputs.numel() * weight.shape[0] >= _ONEDNN_FROM
        and _has_onednn_product()
        and fast_paths.take("onednn")
    )


def _has_onednn_product() -> bool:
    """Return whether oneDNN is worth calling, and PyTorch still has the private operator for that."""
    return onednn_beats_blas() and fast_paths.is_on("onednn") and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _dense(weight: Tensor) -> Tensor:
    """Return the weight without gaps. Given a slice, oneDNN silently takes a kernel that is a thousand times slower."""
    if weight.is_contiguous() or weight.T.is_contiguous():
        return weight
    return weight.contiguous()
