"""Linear maps, where nearly all the time goes. `linear` gives what `F.linear` gives, by the quickest route."""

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
_Uses = list[tuple[Tensor, Tensor]]  # the input and the output's gradient, for each use of a weight
_shared: ContextVar[dict[int, tuple[Tensor, _Uses]] | None] = ContextVar("shared_weights", default=None)
_fixed: ContextVar[dict[int, tuple[Tensor, Tensor]] | None] = ContextVar("fixed_weights", default=None)


class Linear(nn.Linear):
    def forward(self, inputs: Float[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch outputs"]:
        return linear(inputs, self.weight, self.bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if torch.is_grad_enabled() and (shared := _shared.get()) is not None:
        if id(weight) not in shared:
            uses: _Uses = []
            shared[id(weight)] = _WeightGradient.apply(in_compute_type(weight), uses), uses
        return _Linear.apply(in_compute_type(inputs), *shared[id(weight)], bias)
    if torch.is_autocast_enabled(inputs.device.type) or not _suits_onednn(inputs, weight):
        return F.linear(inputs, _laid_out(weight), bias)
    if torch.is_grad_enabled():
        return _Linear.apply(inputs, weight, None, bias)
    return product(inputs, weight, bias)


@contextmanager
def repeated_weights() -> Iterator[None]:
    """For a loop over time: each weight's gradient becomes one large product, not a small one and a sum a step."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


@contextmanager
def fixed_weights() -> Iterator[None]:
    """For a long search: each weight is copied once into the layout that a CPU multiplies by fastest."""
    token = _fixed.set({})
    try:
        yield
    finally:
        _fixed.reset(token)


def _laid_out(weight: Tensor) -> Tensor:
    if (fixed := _fixed.get()) is None or not isinstance(weight, nn.Parameter) or torch.is_grad_enabled():
        return weight
    if id(weight) not in fixed:  # the weight is kept too, so that its id stays its own
        fixed[id(weight)] = weight, weight.T.contiguous().T
    return fixed[id(weight)][1]


def in_compute_type(tensor: Tensor) -> Tensor:
    """The tensor in the type that mixed precision computes in, if that is on."""
    device = tensor.device.type
    return tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left · rightᵀ + bias, for use where no gradient is recorded."""
    if _suits_onednn(left, right) and not torch.is_autocast_enabled("cpu"):
        return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
    return F.linear(left, right, bias)


def outer_sum(left: Float[Tensor, "rows m"], right: Float[Tensor, "rows n"]) -> Float[Tensor, "m n"]:
    """leftᵀ · right. oneDNN copies its first operand when that is transposed, so the smaller one goes first."""
    if left.shape[1] > right.shape[1] and _suits_onednn(right.T, left.T):
        return product(right.T, left.T).T
    return product(left.T, right.T)


def add_outer_sum(total: Float[Tensor, "m n"], left: Float[Tensor, "rows m"], right: Float[Tensor, "rows n"]) -> None:
    if left.dtype == total.dtype and not _suits_onednn(left.T, right.T):
        total.addmm_(left.T, right)
    else:
        total += outer_sum(left, right)


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        left.dtype == torch.float32
        and left.is_cpu
        and left.numel() * len(right) >= _ONEDNN_FROM
        and onednn_beats_blas()
    )


class _Linear(torch.autograd.Function):
    """Given `uses`, it leaves the weight's gradient to `_WeightGradient`."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, uses: _Uses | None, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.uses = uses
        return product(inputs, weight, bias).detach()  # it may be a view, which autograd lets nobody overwrite

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        gradient = gradient.contiguous()
        rows, gradient_rows = inputs.reshape(-1, inputs.shape[-1]), gradient.view(-1, len(weight))
        for_inputs, for_weight, _, for_bias = ctx.needs_input_grad
        if for_weight and ctx.uses is not None:
            ctx.uses.append((rows, gradient_rows))
        return (
            product(gradient, weight.T) if for_inputs else None,
            outer_sum(gradient_rows, rows) if for_weight and ctx.uses is None else None,
            None,
            gradient_rows.sum(0) if for_bias else None,
        )


class _WeightGradient(torch.autograd.Function):
    """Stands before every use of a weight, so autograd reaches it once all of them have reported."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, uses: _Uses) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.uses = uses
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, _: Tensor | None) -> tuple[Tensor | None, None]:
        rows, gradients = (torch.cat(part) for part in zip(*ctx.uses, strict=True))
        ctx.uses.clear()
        return outer_sum(gradients, rows), None


def in_full_precision(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
