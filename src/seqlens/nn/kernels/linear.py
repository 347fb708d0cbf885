"""The linear map of `product.c`, with its backward pass."""

import math
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqlens.nn.kernels.library import call, threads_for

_WIDEST_PANEL = 64  # columns


class PackedWeight(NamedTuple):
    """A weight, laid out as the kernel reads it."""

    panels: Tensor
    input_width: int
    output_width: int


def pack(weight: Float[Tensor, "outputs inputs"], dtype: torch.dtype) -> PackedWeight:
    """Copy a float32 weight into `dtype`, for many products."""
    output_width, input_width = weight.shape
    size = (input_width + 1) * math.ceil(output_width / _WIDEST_PANEL) * _WIDEST_PANEL
    panels = weight.new_empty(size, dtype=dtype)
    if 1 not in weight.stride():
        weight = weight.contiguous()
    call(dtype, "pack_weight", input_width, output_width, weight, *weight.stride(), panels)
    return PackedWeight(panels, input_width, output_width)


def kernel_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return inputs · weightᵀ + bias in the inputs' type, for a float32 weight. No gradient is recorded."""
    output_width, input_width = weight.shape
    return _forward("linear_forward", inputs.contiguous(), weight.contiguous(), input_width, output_width, bias)


def packed_linear(inputs: Tensor, weight: PackedWeight, bias: Tensor | None) -> Tensor:
    """Return inputs · weightᵀ + bias, for inputs in the weight's type. No gradient is recorded."""
    assert inputs.dtype == weight.panels.dtype
    return _forward("linear_packed", inputs.contiguous(), weight.panels, weight.input_width, weight.output_width, bias)


def add_weight_gradient(
    total: Float[Tensor, "outputs inputs"],
    grad_outputs: Float[Tensor, "rows outputs"],
    inputs: Float[Tensor, "rows inputs"],
) -> None:
    """Add grad_outputsᵀ · inputs to `total`, which is contiguous and in float32."""
    rows, input_width = inputs.shape
    assert grad_outputs.shape == (rows, len(total)) and grad_outputs.dtype == inputs.dtype
    assert total.shape[1] == input_width and total.is_contiguous() and total.dtype == torch.float32
    operands = (inputs.contiguous(), grad_outputs.contiguous(), total)
    threads = threads_for(rows * total.numel())
    call(inputs.dtype, "add_weight_gradient", rows, input_width, len(total), *operands, threads)


def _forward(
    name: str, inputs: Tensor, weight: Tensor, input_width: int, output_width: int, bias: Tensor | None
) -> Tensor:
    *shape, width = inputs.shape
    if width != input_width or not inputs.is_cpu:
        raise RuntimeError(f"A linear map of {input_width} inputs on the CPU got {width} on {inputs.device}.")
    if bias is not None:
        bias = bias.float().expand(output_width).contiguous()
    outputs = inputs.new_empty(*shape, output_width)
    rows = math.prod(shape)
    threads = threads_for(rows * input_width * output_width)
    call(inputs.dtype, name, rows, input_width, output_width, inputs, weight, bias, outputs, threads)
    return outputs


class KernelLinear(torch.autograd.Function):
    """inputs · weightᵀ + bias in the type `dtype`, for a float32 weight, whose gradient is float32 too."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
        inputs = inputs.to(dtype).contiguous()
        weight = weight.contiguous()
        ctx.save_for_backward(inputs, weight)
        return kernel_linear(inputs, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        inputs_need_grad, weight_needs_grad, bias_needs_grad, _ = ctx.needs_input_grad
        output_width, input_width = weight.shape
        grads = (
            torch.empty_like(inputs) if inputs_need_grad else None,
            torch.empty_like(weight) if weight_needs_grad else None,
            weight.new_empty(output_width) if bias_needs_grad else None,
        )
        rows = inputs.shape[:-1].numel()
        operands = (rows, input_width, output_width, inputs, weight, grad_outputs.contiguous())
        call(inputs.dtype, "linear_backward", *operands, *grads, threads_for(rows * weight.numel()))
        return *grads, None
