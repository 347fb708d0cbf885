"""Linear maps, where nearly all the time goes. `linear` gives what `F.linear` gives, by the quickest route.

There are three fast paths:

- Large float32 products go to oneDNN on processors where it beats the BLAS.
- Within `repeated_weights`, a weight's gradient is computed once for a whole loop over time.
- Within `fixed_weights`, each weight is copied once into the memory layout that multiplies fastest.

The two blocks keep what they cache in context variables and drop it on exit, so nothing is stored on a module, and
threads that use the same network do not disturb each other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.device import onednn_beats_blas

_ONEDNN_FROM = 1 << 20  # multiplications; below this, setting the call up costs more than it saves

# The inputs and the outputs' gradient, as rows, for each use of a weight.
_Uses = list[tuple[Tensor, Tensor]]
# By the id of a weight: its stand-in from `_WeightGradient`, and its uses.
_repeated: ContextVar[dict[int, tuple[Tensor, _Uses]] | None] = ContextVar("repeated_weights", default=None)
# By the id of a weight: the weight, which is kept so that no other tensor gets its id, and its copy.
_fixed: ContextVar[dict[int, tuple[Tensor, Tensor]] | None] = ContextVar("fixed_weights", default=None)


class Linear(nn.Linear):
    """An `nn.Linear` that takes the fast paths of `linear`."""

    def forward(self, inputs: Float[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch outputs"]:
        return linear(inputs, self.weight, self.bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return inputs · weightᵀ + bias, as `F.linear` does.

    Args:
        inputs: [..., inputs].
        weight: [outputs, inputs].
        bias: [outputs], or None.
    """
    records_grad = torch.is_grad_enabled()
    repeated = _repeated.get()
    if records_grad and repeated is not None:
        if id(weight) not in repeated:
            uses: _Uses = []
            repeated[id(weight)] = _WeightGradient.apply(in_compute_type(weight), uses), uses
        stand_in, uses = repeated[id(weight)]
        return _Linear.apply(in_compute_type(inputs), stand_in, uses, bias)
    if torch.is_autocast_enabled(inputs.device.type) or not _suits_onednn(inputs, weight):
        return F.linear(inputs, _in_fastest_layout(weight), bias)
    if records_grad:
        return _Linear.apply(inputs, weight, None, bias)
    return linear_no_grad(inputs, weight, bias)


@contextmanager
def repeated_weights() -> Iterator[None]:
    """Speed up a loop over time: each weight's gradient becomes one large product, not a small one at every step."""
    token = _repeated.set({})
    try:
        yield
    finally:
        _repeated.reset(token)


@contextmanager
def fixed_weights() -> Iterator[None]:
    """Speed up a long search on a CPU by copying each weight once into a faster layout. No weight may change within."""
    token = _fixed.set({})
    try:
        yield
    finally:
        _fixed.reset(token)


def in_compute_type(tensor: Tensor) -> Tensor:
    """Cast a tensor to the type that mixed precision computes in, if mixed precision is on."""
    device_type = tensor.device.type
    if torch.is_autocast_enabled(device_type):
        return tensor.to(torch.get_autocast_dtype(device_type))
    return tensor


def in_full_precision(tensor: Tensor) -> Tensor:
    """Cast a tensor of half precision to float32, and leave a wider one as it is."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def linear_no_grad(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return inputs · weightᵀ + bias where no gradient is recorded, as inside an `autograd.Function`."""
    if _suits_onednn(inputs, weight) and not torch.is_autocast_enabled("cpu"):
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return F.linear(inputs, weight, bias)


def outer_sum(left: Float[Tensor, "rows m"], right: Float[Tensor, "rows n"]) -> Float[Tensor, "m n"]:
    """Return leftᵀ · right, the sum of the rows' outer products, which is the form of a weight's gradient."""
    # oneDNN copies its first operand when that is transposed, so the smaller one goes first.
    if left.shape[1] > right.shape[1] and _suits_onednn(right.T, left.T):
        return linear_no_grad(right.T, left.T).T
    return linear_no_grad(left.T, right.T)


def add_outer_sum(total: Float[Tensor, "m n"], left: Float[Tensor, "rows m"], right: Float[Tensor, "rows n"]) -> None:
    """Add leftᵀ · right to `total` in place."""
    if left.dtype == total.dtype and not _suits_onednn(left.T, right.T):
        total.addmm_(left.T, right)
    else:
        total += outer_sum(left, right)


def _in_fastest_layout(weight: Tensor) -> Tensor:
    """Return a parameter's column-major copy within `fixed_weights`, and otherwise the weight itself."""
    fixed = _fixed.get()
    # A copy may have been made in inference mode, so it is never used where gradients are recorded.
    if fixed is None or not isinstance(weight, nn.Parameter) or torch.is_grad_enabled():
        return weight
    if id(weight) not in fixed:  # the workers of one search may both get here, and then make equal copies
        fixed[id(weight)] = weight, weight.T.contiguous().T
    return fixed[id(weight)][1]


def _suits_onednn(inputs: Tensor, weight: Tensor) -> bool:
    return (
        inputs.dtype == torch.float32
        and inputs.is_cpu
        and inputs.numel() * len(weight) >= _ONEDNN_FROM
        and onednn_beats_blas()
    )


class _Linear(torch.autograd.Function):
    """A linear map whose products, forward and backward, go through `linear_no_grad`.

    Given a list `uses`, it adds to that what the weight's gradient needs, and leaves the product to `_WeightGradient`.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, uses: _Uses | None, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.uses = uses
        # The result may be a view, which autograd would let nobody overwrite.
        return linear_no_grad(inputs, weight, bias).detach()

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        inputs_need_grad, weight_needs_grad, _, bias_needs_grad = ctx.needs_input_grad
        grad_outputs = grad_outputs.contiguous()
        input_rows = inputs.reshape(-1, inputs.shape[-1])
        grad_rows = grad_outputs.view(-1, len(weight))

        grad_inputs = grad_weight = grad_bias = None
        if inputs_need_grad:
            grad_inputs = linear_no_grad(grad_outputs, weight.T)
        if weight_needs_grad:
            if ctx.uses is None:
                grad_weight = outer_sum(grad_rows, input_rows)
            else:
                ctx.uses.append((input_rows, grad_rows))
        if bias_needs_grad:
            grad_bias = grad_rows.sum(0)
        return grad_inputs, grad_weight, None, grad_bias


class _WeightGradient(torch.autograd.Function):
    """Computes the gradient of a repeated weight from all its uses at once.

    Its output stands in for the weight at every use, so autograd reaches it only after all of them have reported.
    """

    @staticmethod
    def forward(ctx: Any, weight: Tensor, uses: _Uses) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.uses = uses
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, _: Tensor | None) -> tuple[Tensor | None, None]:
        input_rows = torch.cat([inputs for inputs, _ in ctx.uses])
        grad_rows = torch.cat([grad for _, grad in ctx.uses])
        ctx.uses.clear()
        return outer_sum(grad_rows, input_rows), None
