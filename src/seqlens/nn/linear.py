"""Linear maps, where nearly all the time goes. `linear` gives what `F.linear` gives, by the quickest route.

There are four fast paths:

- On a CPU, the products go through the kernel in `kernels/linear.py`.
- Failing that, where oneDNN multiplies, the forward and backward products go through `products.py`.
- Within `repeated_weights`, a weight's gradient is computed for many steps of a loop over time at once.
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

from seqlens.core import fast_paths
from seqlens.nn.kernels.library import suits_products
from seqlens.nn.kernels.linear import (
    KernelLinear,
    PackedWeight,
    add_weight_gradient,
    kernel_linear,
    pack,
    packed_linear,
)
from seqlens.nn.products import as_rows, outer_sum, product, rounded_row_count, uses_onednn

_MIN_KERNEL_PRODUCTS = 1 << 18  # with fewer multiplications, any choice takes longer than it saves
_ENOUGH_ROWS = 96  # for the kernel to compute a weight's gradient at full speed

# By the id of a weight: its stand-in from `_WeightGradient`, and what its uses share.
_repeated: ContextVar[dict[int, tuple[Tensor, "_Uses"]] | None] = ContextVar("repeated_weights", default=None)
# By the id of a weight: the weight, which is kept so that no other tensor gets its id, and its copy.
_fixed: ContextVar[dict[int, tuple[Tensor, Tensor | PackedWeight]] | None] = ContextVar("fixed_weights", default=None)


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
    if not torch.is_grad_enabled():
        return _linear_without_gradient(inputs, weight, bias)
    repeated = _repeated.get()
    if repeated is not None and fast_paths.take("repeated-weights"):
        if id(weight) not in repeated:
            uses = _Uses(weight)
            repeated[id(weight)] = _WeightGradient.apply(weight, uses), uses
        stand_in, uses = repeated[id(weight)]
        return _RepeatedLinear.apply(inputs.to(uses.dtype), stand_in, bias, uses)
    dtype = compute_type(weight)
    if suits_products("linear-kernel", weight, dtype):
        return KernelLinear.apply(inputs, weight, bias, dtype)
    if uses_onednn(inputs, weight, dtype):
        return _RoundedLinear.apply(inputs, weight, bias, dtype)
    return F.linear(inputs, weight, bias)


@contextmanager
def repeated_weights() -> Iterator[None]:
    """Speed up a loop over time: each weight's gradient comes from large products, not a small one at every step."""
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


def compute_type(tensor: Tensor) -> torch.dtype:
    """Return the type that mixed precision computes in, or the tensor's own if mixed precision is off."""
    device_type = tensor.device.type
    if torch.is_autocast_enabled(device_type):
        return torch.get_autocast_dtype(device_type)
    return tensor.dtype


def in_compute_type(tensor: Tensor) -> Tensor:
    """Cast a tensor to the type that mixed precision computes in, if mixed precision is on."""
    return tensor.to(compute_type(tensor))


def in_full_precision(tensor: Tensor) -> Tensor:
    """Cast a tensor of half precision to float32, and leave a wider one as it is."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _linear_without_gradient(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    is_small = inputs.numel() * weight.shape[0] < _MIN_KERNEL_PRODUCTS
    if is_small or not inputs.is_cpu or torch.is_autocast_enabled("cpu") or inputs.dtype != torch.float32:
        return F.linear(inputs, weight, bias)
    fixed = _fixed.get()
    if fixed is None or not isinstance(weight, nn.Parameter):
        if suits_products("linear-kernel", weight, torch.float32):
            return kernel_linear(inputs, weight, bias)
        return product(inputs, weight, bias)
    if id(weight) not in fixed:  # the workers of one search may both get here, and then make equal copies
        fixed[id(weight)] = weight, _in_fastest_layout(weight)
    _, copy = fixed[id(weight)]
    return _multiply(inputs, copy, bias)


def _in_fastest_layout(weight: Tensor) -> Tensor | PackedWeight:
    """Pack a weight for the kernel, or else lay it out by columns."""
    if suits_products("linear-kernel", weight, torch.float32):
        return pack(weight, torch.float32)
    return weight.T.contiguous().T


class _RoundedLinear(torch.autograd.Function):
    """A linear map in the type `dtype`, whose products have a rounded number of rows."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
        rows = inputs.shape[:-1].numel()
        input_rows = as_rows(inputs, dtype, rounded_row_count(rows, dtype))
        weight = weight.to(dtype)
        ctx.save_for_backward(input_rows, weight)
        outputs = product(input_rows, weight, bias)[:rows]
        # The result is a view, which autograd would let nobody overwrite.
        return outputs.view(*inputs.shape[:-1], weight.shape[0]).detach()

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        input_rows, weight = ctx.saved_tensors
        inputs_need_grad, weight_needs_grad, bias_needs_grad, _ = ctx.needs_input_grad
        grad_rows = as_rows(grad_outputs, weight.dtype, input_rows.shape[0])

        grad_inputs = grad_weight = grad_bias = None
        if inputs_need_grad:
            shape = grad_outputs.shape[:-1]
            grad_inputs = product(grad_rows, weight.T)[: shape.numel()].view(*shape, weight.shape[1])
        if weight_needs_grad:
            grad_weight = outer_sum(grad_rows, input_rows)
        if bias_needs_grad:
            grad_bias = grad_rows.sum(0)
        return grad_inputs, grad_weight, grad_bias, None


class _Uses:
    """What the uses of a weight in a loop share: its copies for multiplying, and the rows that its gradient needs."""

    def __init__(self, weight: Tensor) -> None:
        weight = weight.detach()
        self.dtype = compute_type(weight)
        self._input_rows: list[Tensor] = []
        self._grad_rows: list[Tensor] = []
        self._row_count = 0
        self._grad: Tensor | None = None
        self._by_kernel = suits_products("linear-kernel", weight, self.dtype)
        if self._by_kernel:
            self.forwards: Tensor | PackedWeight = pack(weight, self.dtype)
            self.backwards: Tensor | PackedWeight = pack(weight.T, self.dtype)
        else:
            self.forwards = weight.to(self.dtype)
            self.backwards = self.forwards.T

    def report(self, grad_rows: Tensor, input_rows: Tensor) -> None:
        """Take what one use adds to the weight's gradient."""
        self._grad_rows.append(grad_rows)
        self._input_rows.append(input_rows)
        self._row_count += len(grad_rows)
        if self._by_kernel and self._row_count >= _ENOUGH_ROWS:  # while they are still in the cache
            self._sum_rows()

    def take_gradient(self) -> Tensor | None:
        """Return the sum over all the uses that have reported since the last call."""
        if self._grad_rows:
            self._sum_rows()
        grad = self._grad
        self._grad = None
        return grad

    def _sum_rows(self) -> None:
        if self._by_kernel:
            grad_rows = _concatenate(self._grad_rows)
            input_rows = _concatenate(self._input_rows)
            if self._grad is None:
                self._grad = grad_rows.new_zeros(grad_rows.shape[1], input_rows.shape[1], dtype=torch.float32)
            add_weight_gradient(self._grad, grad_rows, input_rows)
        else:
            self._grad = outer_sum(_join_rows(self._grad_rows), _join_rows(self._input_rows))
        self._grad_rows.clear()
        self._input_rows.clear()
        self._row_count = 0


def _multiply(inputs: Tensor, weight: Tensor | PackedWeight, bias: Tensor | None = None) -> Tensor:
    if isinstance(weight, PackedWeight):
        return packed_linear(inputs, weight, bias)
    return product(inputs, weight, bias)


class _RepeatedLinear(torch.autograd.Function):
    """A linear map that adds to `uses` what its weight's gradient needs, and leaves that to `_WeightGradient`."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, stand_in: Tensor, bias: Tensor | None, uses: _Uses) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.uses = uses
        # The result may be a view, which autograd would let nobody overwrite.
        return _multiply(inputs, uses.forwards, bias).detach()

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (inputs,) = ctx.saved_tensors
        inputs_need_grad, weight_needs_grad, bias_needs_grad, _ = ctx.needs_input_grad
        grad_outputs = grad_outputs.contiguous()
        grad_rows = grad_outputs.view(-1, grad_outputs.shape[-1])

        grad_inputs = grad_bias = None
        if inputs_need_grad:
            grad_inputs = _multiply(grad_outputs, ctx.uses.backwards)
        if weight_needs_grad:
            ctx.uses.report(grad_rows, inputs.reshape(-1, inputs.shape[-1]))
        if bias_needs_grad:
            grad_bias = grad_rows.sum(0)
        return grad_inputs, None, grad_bias, None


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
        return ctx.uses.take_gradient(), None


def _concatenate(parts: list[Tensor]) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    return torch.cat(parts)


def _join_rows(parts: list[Tensor]) -> Tensor:
    """Concatenate rows, and on a CPU add rows of zeros up to a rounded number."""
    first = parts[0]
    if not first.is_cpu:
        return torch.cat(parts)
    rows = sum(part.shape[0] for part in parts)
    zeros = first.new_zeros(rounded_row_count(rows, first.dtype) - rows, first.shape[1])
    return torch.cat([*parts, zeros])
