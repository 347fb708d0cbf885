"""A fast path for training an LSTM decoder with input feeding on a CPU, with its backward pass written out.

Feeding forces a loop over time. Here the loop holds only what depends on the step before: the inputs' projection and
every weight's gradient are one product over all steps, and nothing is joined, split or summed on the way.
`RecurrentDecoder._run_layers` is the plain version, and the place to learn what is computed.
"""

from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.nn.attention import Attention, Hops, KeyValues
from seqlens.nn.attention.additive import Additive
from seqlens.nn.cells.lstm import LSTM, apply_gates_in_place, fast_tanh
from seqlens.nn.linear import linear, linear_no_grad, outer_sum

_aten = torch.ops.aten
_NORM_EPSILON = 1e-5  # that of `nn.LayerNorm`


class FusedDecoder(NamedTuple):
    """The modules of a `RecurrentDecoder`, and the fused pass through them."""

    cells: nn.ModuleList
    attention: Attention | Hops
    combine: nn.Linear
    squash: nn.Module
    dropout: nn.Module

    def can_fuse(self) -> bool:
        """Say whether this is Luong's decoder: one LSTM layer and one head of soft attention, with no projections."""
        attention = self.attention
        if isinstance(attention, Hops) or attention.coverage or attention.gate:
            return False
        score = attention.score
        return (
            [type(cell) for cell in self.cells] == [LSTM]
            and attention.heads == 1
            and isinstance(attention.query, nn.Identity)
            and (isinstance(score, Additive) or (score.bilinear and score.stateless))
            and attention.weighting.softmax
        )

    def run(
        self, inputs: Float[Tensor, "batch time width"], key_values: KeyValues, state: tuple[Tensor, Tensor]
    ) -> tuple[Float[Tensor, "batch time output"], tuple[Tensor, Tensor]]:
        """Decode a whole target from its first step, and return the outputs and, without gradients, the last state."""
        assert isinstance(self.attention, Attention)
        batch, time, width = inputs.shape
        weight_ih, weight_hh, bias_ih, bias_hh = self.cells[0].parameters()
        input_weight, fed_weight = weight_ih.split([width, weight_ih.shape[1] - width], dim=1)

        score = self.attention.score
        keys = key_values.keys.squeeze(1)
        query_weight = query_bias = vector = None
        if isinstance(score, Additive):  # doubled, as `Additive` does to take tanh by a sigmoid
            query_weight, query_bias = (2 * parameter for parameter in score.query_map[0].parameters())
            vector = 2 * score.vector.squeeze(0)
        else:  # a bilinear score only scales its queries, so the keys may be scaled instead
            keys = score.prepare_queries(keys)

        norm_weight = norm_bias = None
        if isinstance(self.squash, nn.LayerNorm):
            norm_weight, norm_bias = self.squash.parameters()

        arguments = _Arguments(
            input_gates=linear(inputs.transpose(0, 1).contiguous(), input_weight, bias_ih + bias_hh),
            hidden=state[0],
            memory=state[1],
            recurrent_weight=torch.cat([fed_weight, weight_hh], dim=1),
            keys=keys,
            values=key_values.values.squeeze(1),
            key_bias=torch.where(key_values.mask[:, 0, 0], 0, -torch.inf),
            query_weight=query_weight,
            query_bias=query_bias,
            vector=vector,
            combine_weight=self.combine.weight,
            combine_bias=self.combine.bias,
            norm_weight=norm_weight,
            norm_bias=norm_bias,
            dropout_mask=self.dropout(inputs.new_ones(time, batch, self.combine.out_features)),
        )
        outputs, last_hidden, last_memory = _InputFeedingLSTM.apply(*arguments)
        return outputs, (last_hidden, last_memory)


class _Arguments(NamedTuple):
    """The arguments of `_InputFeedingLSTM`, in order.

    Without `vector` the score is q · k, and without `norm_weight` the output goes through tanh.
    """

    input_gates: Float[Tensor, "time batch gates"]  # the inputs' part of the gates, with both biases
    hidden: Float[Tensor, "batch hidden"]
    memory: Float[Tensor, "batch hidden"]
    recurrent_weight: Float[Tensor, "gates output_and_hidden"]
    keys: Float[Tensor, "batch key width"]
    values: Float[Tensor, "batch key value_width"]
    key_bias: Float[Tensor, "batch key"]  # 0, or −∞ at padding
    query_weight: Float[Tensor, "width hidden"] | None
    query_bias: Float[Tensor, " width"] | None
    vector: Float[Tensor, " width"] | None  # the score is vector · σ(q + k), up to a constant
    combine_weight: Float[Tensor, "output hidden_and_value"]
    combine_bias: Float[Tensor, " output"]
    norm_weight: Float[Tensor, " output"] | None
    norm_bias: Float[Tensor, " output"] | None
    dropout_mask: Float[Tensor, "time batch output"]  # 0 or 1 / (1 − rate)


class _SavedStep(NamedTuple):
    """What the backward pass needs of one step."""

    gates: Float[Tensor, "batch gates"]  # after their sigmoids and tanh
    memory_before: Float[Tensor, "batch hidden"]
    tanh_memory: Float[Tensor, "batch hidden"]
    score_hidden: Float[Tensor, "batch key width"] | None  # σ(q + k), for the additive score
    weights: Float[Tensor, "batch key"]
    squash_saved: list[Tensor]  # the output of tanh, or the normalisation's input, mean and reciprocal deviation


class _InputFeedingLSTM(torch.autograd.Function):
    """The loop over time, from `_Arguments` to the outputs and, without gradients, the LSTM's last state."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        args = _Arguments(*tensors)  # type: ignore[arg-type]
        time, batch, _ = args.input_gates.shape
        output_width = len(args.combine_weight)
        hidden_width = args.hidden.shape[1]
        value_width = args.values.shape[2]
        hidden_end = output_width + hidden_width

        # Row t + 1 is step t's [output; h; context]. Its first two parts feed the gates, and its last two the output.
        history = args.input_gates.new_empty(time + 1, batch, hidden_end + value_width)
        outputs, hiddens, contexts = history.split([output_width, hidden_width, value_width], dim=2)
        outputs[0] = 0
        hiddens[0] = args.hidden

        memory = args.memory
        steps = []
        for t in range(time):
            begin = output_width if t == 0 else 0  # no output is fed to the first step
            gates = linear_no_grad(history[t, :, begin:hidden_end], args.recurrent_weight[:, begin:])
            gates.add_(args.input_gates[t])
            memory_before = memory
            hidden, memory, tanh_memory = apply_gates_in_place(gates, memory)
            hiddens[t + 1] = hidden

            logits, score_hidden = _score(args, hidden)
            weights = logits.add_(args.key_bias).softmax(dim=1)
            contexts[t + 1] = torch.bmm(weights[:, None], args.values)[:, 0]

            combined = linear_no_grad(history[t + 1, :, output_width:], args.combine_weight, args.combine_bias)
            output, squash_saved = _squash(args, combined)
            torch.mul(output, args.dropout_mask[t], out=outputs[t + 1])
            steps.append(_SavedStep(gates, memory_before, tanh_memory, score_hidden, weights, squash_saved))

        ctx.save_for_backward(*tensors)
        ctx.history = history
        ctx.steps = steps
        last_hidden = hiddens[-1].clone()
        ctx.mark_non_differentiable(last_hidden, memory)
        return outputs[1:].transpose(0, 1).clone(memory_format=torch.contiguous_format), last_hidden, memory

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        args = _Arguments(*ctx.saved_tensors)
        history = ctx.history
        batch, hidden_width = args.hidden.shape
        output_width = len(args.combine_weight)
        hidden_end = output_width + hidden_width

        score_backward = _DotBackward(args) if args.vector is None else _AdditiveBackward(args)
        squash_backward = _SquashBackward(args)
        grad_gates = torch.empty_like(args.input_gates)
        grad_combined = torch.empty_like(args.dropout_mask)
        grad_fed = history.new_zeros(batch, hidden_end)  # of the [output; h] that the next step read
        grad_memory = torch.zeros_like(args.memory)
        grad_contexts = []
        for t in reversed(range(len(ctx.steps))):
            step = ctx.steps[t]

            # Through dropout, the squashing and the map of [h; context].
            grad_output = (grad_outputs[:, t] + grad_fed[:, :output_width]).mul_(args.dropout_mask[t])
            squash_backward.step(grad_output, step, out=grad_combined[t])
            grad_joined = linear_no_grad(grad_combined[t], args.combine_weight.T)
            grad_hidden, grad_context = grad_joined.tensor_split([hidden_width], dim=1)
            grad_hidden = grad_hidden + grad_fed[:, output_width:]

            # Through the attention.
            grad_weights = torch.bmm(grad_context[:, None], args.values.mT)[:, 0]
            grad_logits = _aten._softmax_backward_data(grad_weights, step.weights, 1, step.weights.dtype)
            grad_hidden += score_backward.step(grad_logits, step)
            grad_contexts.append(grad_context)

            # Through the LSTM. The first step read no output, so it leaves the gradient of the first h alone.
            _gates_backward(step, grad_hidden, grad_memory, grad_gates[t])
            begin = output_width if t == 0 else 0
            grad_fed = linear_no_grad(grad_gates[t], args.recurrent_weight[:, begin:].T)

        history_rows = history.flatten(0, 1)
        gate_inputs = history_rows[:-batch, :hidden_end]
        combine_inputs = history_rows[batch:, output_width:]
        hiddens = history[1:, :, output_width:hidden_end]
        weights = torch.stack([step.weights for step in ctx.steps], dim=2)
        grad_keys, grad_query_weight, grad_query_bias, grad_vector = score_backward.totals(hiddens)
        grad_norm_weight, grad_norm_bias = squash_backward.totals()
        return (
            grad_gates,
            grad_fed,  # hidden
            grad_memory,
            outer_sum(grad_gates.flatten(0, 1), gate_inputs),  # recurrent_weight
            grad_keys,
            weights @ torch.stack(grad_contexts[::-1], dim=1),  # values
            None,  # key_bias
            grad_query_weight,
            grad_query_bias,
            grad_vector,
            outer_sum(grad_combined.flatten(0, 1), combine_inputs),  # combine_weight
            grad_combined.sum((0, 1)),  # combine_bias
            grad_norm_weight,
            grad_norm_bias,
            None,  # dropout_mask
        )


def _score(args: _Arguments, hidden: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return one step's logits, [batch, key], and `_SavedStep.score_hidden`."""
    if args.vector is None or args.query_weight is None:
        return torch.bmm(hidden[:, None], args.keys.mT)[:, 0], None
    query = linear_no_grad(hidden, args.query_weight, args.query_bias)
    score_hidden = (query[:, None] + args.keys).sigmoid_()
    return score_hidden @ args.vector, score_hidden


def _squash(args: _Arguments, combined: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Return one step's output before dropout, [batch, output], and `_SavedStep.squash_saved`."""
    if args.norm_weight is None:
        output = fast_tanh(combined)
        return output, [output]
    shape = [combined.shape[1]]
    output, mean, rstd = _aten.native_layer_norm(combined, shape, args.norm_weight, args.norm_bias, _NORM_EPSILON)
    return output, [combined, mean, rstd]


def _gates_backward(step: _SavedStep, grad_hidden: Tensor, grad_memory: Tensor, grad_gates: Tensor) -> None:
    """Fill `grad_gates` for one step of the LSTM, and take `grad_memory` one step back in place."""
    i, f, g, o = step.gates.chunk(4, dim=1)
    grad_i, grad_f, grad_g, grad_o = grad_gates.chunk(4, dim=1)
    grad_memory.addcmul_(_aten.tanh_backward(grad_hidden, step.tanh_memory), o)
    _aten.sigmoid_backward(grad_memory * g, i, grad_input=grad_i)
    _aten.sigmoid_backward(grad_memory * step.memory_before, f, grad_input=grad_f)
    _aten.tanh_backward(grad_memory * i, g, grad_input=grad_g)
    _aten.sigmoid_backward(grad_hidden * step.tanh_memory, o, grad_input=grad_o)
    grad_memory.mul_(f)


class _SquashBackward:
    """Gathers the gradients of the output's tanh or normalisation, from the last step to the first."""

    def __init__(self, args: _Arguments) -> None:
        self._weight = args.norm_weight
        self._bias = args.norm_bias
        self._parameter_grads: list[Tensor] = []

    def step(self, grad_output: Tensor, step: _SavedStep, out: Tensor) -> None:
        """Write the gradient of one step's input to `out`."""
        if self._weight is None:
            (output,) = step.squash_saved
            _aten.tanh_backward(grad_output, output, grad_input=out)
            return
        combined, mean, rstd = step.squash_saved
        grad_combined, grad_weight, grad_bias = _aten.native_layer_norm_backward(
            grad_output, combined, [combined.shape[1]], mean, rstd, self._weight, self._bias, [True, True, True]
        )
        out.copy_(grad_combined)
        self._parameter_grads.append(torch.stack([grad_weight, grad_bias]))

    def totals(self) -> tuple[Tensor | None, Tensor | None]:
        """Return the gradients of the normalisation's weight and bias, if there is one."""
        if self._weight is None:
            return None, None
        grad_weight, grad_bias = torch.stack(self._parameter_grads).sum(0)
        return grad_weight, grad_bias


class _DotBackward:
    """Gathers the gradients of the score q · k, from the last step to the first."""

    def __init__(self, args: _Arguments) -> None:
        self._keys = args.keys
        self._grad_logits: list[Tensor] = []

    def step(self, grad_logits: Float[Tensor, "batch key"], step: _SavedStep) -> Float[Tensor, "batch hidden"]:
        """Return the gradient of the hidden state that was this step's query."""
        self._grad_logits.append(grad_logits)
        return (grad_logits[:, None] @ self._keys)[:, 0]

    def totals(self, hiddens: Float[Tensor, "time batch hidden"]) -> tuple[Tensor | None, ...]:
        """Return the gradient of the keys, and None for the three parameters that only the additive score has."""
        grad_keys = torch.stack(self._grad_logits[::-1], dim=2) @ hiddens.transpose(0, 1)
        return grad_keys, None, None, None


class _AdditiveBackward:
    """Gathers the gradients of the additive score, from the last step to the first."""

    def __init__(self, args: _Arguments) -> None:
        assert args.query_weight is not None and args.vector is not None
        self._query_weight = args.query_weight
        self._vector = args.vector
        self._slopes = torch.empty_like(args.keys)
        self._grad_keys = torch.zeros_like(args.keys)  # until `totals`, without the factor `vector`
        self._grad_vector = torch.zeros_like(args.keys[:, :1])
        self._grad_queries: list[Tensor] = []

    def step(self, grad_logits: Float[Tensor, "batch key"], step: _SavedStep) -> Float[Tensor, "batch hidden"]:
        """Return the gradient of the hidden state that this step's query was made from."""
        sigmoids = step.score_hidden
        assert sigmoids is not None
        self._grad_vector.baddbmm_(grad_logits[:, None], sigmoids)
        torch.addcmul(sigmoids, sigmoids, sigmoids, value=-1, out=self._slopes)  # σ′ = σ − σ²
        self._grad_keys.addcmul_(self._slopes, grad_logits[..., None])
        grad_query = torch.bmm(grad_logits[:, None], self._slopes)[:, 0].mul_(self._vector)
        self._grad_queries.append(grad_query)
        return linear_no_grad(grad_query, self._query_weight.T)

    def totals(self, hiddens: Float[Tensor, "time batch hidden"]) -> tuple[Tensor | None, ...]:
        """Return the gradients of the keys, the query's weight and bias, and the vector."""
        grad_queries = torch.cat(self._grad_queries[::-1])
        grad_keys = self._grad_keys.mul_(self._vector)
        grad_query_weight = outer_sum(grad_queries, hiddens.flatten(0, 1))
        return grad_keys, grad_query_weight, grad_queries.sum(0), self._grad_vector.sum((0, 1))
