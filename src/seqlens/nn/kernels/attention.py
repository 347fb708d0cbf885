"""The attention of `attention.c`, with its backward pass."""

from typing import Any

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqlens.nn.kernels.library import call, can_take, threads_for

_MAX_PAIRS = 1024  # of a query and a key; with more, the matrix products of PyTorch's kernel are faster
_MAX_HEAD_NUMBERS = 1 << 15  # in the queries, keys and values of a head, which the kernel keeps on its stack
_COST_IN_PRODUCTS = 16  # how many multiplications of a large product take as long as one here


def suits_kernel(queries: Tensor, keys: Tensor, values: Tensor) -> bool:
    """Return whether the kernel is the fast way for these, each [batch, head, time, width]."""
    batch, heads, query_count, width = queries.shape
    key_count = keys.shape[2]
    return (
        queries.is_cpu
        and keys.shape == values.shape == (batch, heads, key_count, width)
        and queries.dtype == keys.dtype == values.dtype
        and queries.stride(3) == keys.stride(3) == values.stride(3) == 1
        and 0 < query_count * key_count <= _MAX_PAIRS
        and (query_count + 2 * key_count) * width <= _MAX_HEAD_NUMBERS
        and can_take("attention-kernel", queries.dtype)
    )


def attend(
    queries: Float[Tensor, "batch head query width"],
    keys: Float[Tensor, "batch head key width"],
    values: Float[Tensor, "batch head key width"],
    mask: Bool[Tensor, "#batch 1 #query key"],
) -> tuple[Float[Tensor, "batch head query width"], Float[Tensor, "batch head query key"]]:
    """Return each head's outputs, and its weights in float32. The scores are the plain dot products."""
    if torch.is_grad_enabled():
        outputs, weights = _Attend.apply(queries, keys, values, mask)
    else:
        outputs, weights = _attend(queries, keys, values, mask)
    return outputs.transpose(1, 2), weights


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    batch, heads, query_count, width = queries.shape
    key_count = keys.shape[2]
    assert mask.dtype == torch.bool
    mask = mask.contiguous().expand(batch, 1, query_count, key_count)
    weights = queries.new_empty(batch, heads, query_count, key_count, dtype=torch.float32)
    outputs = queries.new_empty(batch, query_count, heads, width)
    operands = _operands(queries, keys, values)
    threads = threads_for(_COST_IN_PRODUCTS * weights.numel() * width)
    call(queries.dtype, "attention_forward", *operands, mask, mask.stride(0), mask.stride(2), weights, outputs, threads)
    return outputs, weights


def _operands(queries: Tensor, keys: Tensor, values: Tensor) -> list[Tensor | int]:
    """Return the arguments with which both kernels begin."""
    batch, heads, query_count, width = queries.shape
    arguments: list[Tensor | int] = [batch, heads, query_count, keys.shape[2], width]
    for tensor in (queries, keys, values):
        arguments += [tensor, *tensor.stride()[:3]]
    return arguments


class _Attend(torch.autograd.Function):
    """`_attend`, with a backward pass."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        outputs, weights = _attend(queries, keys, values, mask)
        ctx.save_for_backward(queries, keys, values, weights)
        ctx.set_materialize_grads(False)
        return outputs, weights

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_outputs: Tensor | None, grad_weights: Tensor | None) -> tuple[Tensor | None, ...]:
        queries, keys, values, weights = ctx.saved_tensors
        batch, heads, _, width = queries.shape
        grads = [tensor.new_empty(batch, tensor.shape[2], heads, width) for tensor in (queries, keys, values)]
        if grad_outputs is None:
            grad_outputs = torch.zeros_like(grads[0])
        if grad_weights is not None:
            grad_weights = grad_weights.contiguous()
        given = (weights, grad_outputs.contiguous(), grad_weights)
        threads = threads_for(_COST_IN_PRODUCTS * weights.numel() * width)
        call(queries.dtype, "attention_backward", *_operands(queries, keys, values), *given, *grads, threads)
        return *(grad.transpose(1, 2) for grad in grads), None
