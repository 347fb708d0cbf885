"""The LSTM of `lstm.c`, with its backward pass. `LSTM` in `nn/cells/lstm.py` has the plain version."""

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqlens.nn.kernels.library import call, threads_for

_PRODUCTS_PER_GATE = 64  # as many multiplications take as long as one activation


class LSTMSequence(torch.autograd.Function):
    """A whole layer in one direction. It returns the outputs, and each sequence's last h and c."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Float[Tensor, "batch time inputs"],
        hidden: Float[Tensor, "batch hidden"],
        memory: Float[Tensor, "batch hidden"],
        weight_ih: Float[Tensor, "gates inputs"],
        weight_hh: Float[Tensor, "gates hidden"],
        bias: Float[Tensor, " gates"],
        lengths: Int[Tensor, " batch"],
        backwards: bool,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor, Tensor]:
        batch, time, input_width = inputs.shape
        width = weight_hh.shape[1]
        assert hidden.shape == memory.shape == (batch, width) and lengths.shape == (batch,)
        assert weight_ih.shape == (4 * width, input_width) and bias.dtype == torch.float32
        layout = (batch, time, input_width, width, lengths.long().contiguous(), backwards)
        operands = (inputs.to(dtype).contiguous(), weight_ih.contiguous(), weight_hh.contiguous())

        hidden = _copy(hidden, dtype)
        memory = _copy(memory, torch.float32)
        outputs = hidden.new_empty(batch, time, width)
        gates = hidden.new_empty(batch, time, 4 * width)
        saved: tuple[Tensor | None, ...] = (gates, None, None)
        if any(ctx.needs_input_grad):
            saved = (gates, torch.empty_like(outputs), memory.new_empty(batch, time, width))
        threads = threads_for(batch * time * weight_hh.numel())
        call(dtype, "lstm_forward", *layout, *operands, bias, hidden, memory, outputs, *saved, threads)

        ctx.save_for_backward(*operands, *saved)
        ctx.layout = layout
        return outputs, hidden, memory

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_outputs: Tensor, grad_hidden: Tensor, grad_memory: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        inputs, weight_ih, weight_hh, gates, _, _ = saved
        grad_state = (_copy(grad_hidden, torch.float32), _copy(grad_memory, torch.float32))
        grad_inputs = torch.empty_like(inputs)
        grad_weights: tuple[Tensor | None, ...] = (None, None, None)
        if any(ctx.needs_input_grad[3:6]):
            grad_weights = (
                torch.empty_like(weight_ih),
                torch.empty_like(weight_hh),
                weight_hh.new_empty(len(weight_hh)),
            )

        grads = (grad_outputs.contiguous(), *grad_state, torch.empty_like(gates), grad_inputs, *grad_weights)
        threads = threads_for(gates.shape[:2].numel() * weight_hh.numel())
        call(gates.dtype, "lstm_backward", *ctx.layout, *saved, *grads, threads)
        return grad_inputs, *grad_state, *grad_weights, None, None, None


class LSTMStep(torch.autograd.Function):
    """`finish_step`, with a backward pass. It leaves its arguments as they are."""

    @staticmethod
    def forward(
        ctx: Any,
        from_inputs: Float[Tensor, "batch gates"],
        from_hidden: Float[Tensor, "batch gates"],
        bias: Float[Tensor, " gates"],
        memory: Float[Tensor, "batch hidden"],
    ) -> tuple[Tensor, Tensor]:
        gates = (from_inputs + from_hidden).contiguous()
        memory = memory.float().contiguous()
        next_state = finish_step(gates, bias, memory)
        ctx.save_for_backward(gates, memory)
        return next_state

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_hidden: Tensor, grad_memory: Tensor) -> tuple[Tensor, ...]:
        gates, memory = ctx.saved_tensors
        grad_memory = _copy(grad_memory, torch.float32)
        grad_gates = torch.empty_like(gates)
        grads = (grad_hidden.contiguous(), grad_memory, grad_gates)
        call(gates.dtype, "lstm_step_backward", *memory.shape, gates, memory, *grads, _threads_for_gates(gates))
        return grad_gates, grad_gates, grad_gates.sum(0), grad_memory


def finish_step(
    gates: Float[Tensor, "batch gates"], bias: Float[Tensor, " gates"], memory: Float[Tensor, "batch hidden"]
) -> tuple[Tensor, Tensor]:
    """Return h′ and c′ from W x + U h, which is overwritten with the activations. No gradient is recorded."""
    batch, width = memory.shape
    assert gates.shape == (batch, 4 * width) and gates.is_contiguous()
    hidden = gates.new_empty(batch, width)
    memory = _copy(memory, torch.float32)
    call(gates.dtype, "lstm_step_forward", batch, width, gates, bias, hidden, memory, _threads_for_gates(gates))
    return hidden, memory


def _threads_for_gates(gates: Tensor) -> int:
    return threads_for(gates.numel() * _PRODUCTS_PER_GATE)


def _copy(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a contiguous copy, which a kernel may overwrite."""
    return tensor.to(dtype, memory_format=torch.contiguous_format, copy=True)
