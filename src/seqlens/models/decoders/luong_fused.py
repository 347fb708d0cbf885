"""Training's pass of an LSTM decoder with input feeding, with its backward pass written out.

Feeding forces a loop over time. Here the loop holds only what depends on the step before: the inputs' projection and
every weight's gradient are one product over all steps, and nothing is joined, split or summed on the way.
`RecurrentDecoder._layers` is the plain version.
"""

from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.nn.attention import Attention, Hops, KeyValues
from seqlens.nn.attention.additive import Additive
from seqlens.nn.cells.lstm import LSTM, open_gates, quick_tanh
from seqlens.nn.linear import linear, outer_sum, product

_aten = torch.ops.aten
_NORM_EPSILON = 1e-5


class FedLayers(NamedTuple):
    """The decoder's modules."""

    cells: nn.ModuleList
    attention: Attention | Hops
    combine: nn.Linear
    squash: nn.Module
    dropout: nn.Module

    def can_fuse(self) -> bool:
        """Luong's decoder: one LSTM layer and one head of soft attention, with no projections."""
        if isinstance(self.attention, Hops) or self.attention.coverage or self.attention.gate:
            return False
        attention, score = self.attention, self.attention.score
        return (
            [type(cell) for cell in self.cells] == [LSTM]
            and attention.heads == 1
            and isinstance(attention.query, nn.Identity)
            and (isinstance(score, Additive) or (score.bilinear and score.stateless))
            and attention.weighting.softmax
        )

    def run(
        self, inputs: Float[Tensor, "batch time width"], source: KeyValues, state: tuple[Tensor, Tensor]
    ) -> tuple[Float[Tensor, "batch time output"], tuple[Tensor, Tensor]]:
        """From the first step on. The last state that it returns has no gradient."""
        assert isinstance(self.attention, Attention)
        batch, time, width = inputs.shape
        w, u, w_bias, u_bias = self.cells[0].parameters()
        from_inputs, from_fed = w.split([width, w.shape[1] - width], dim=1)
        keys, score = source.keys.squeeze(1), self.attention.score
        additive: tuple[Tensor | None, ...] = (None, None, None)
        if isinstance(score, Additive):
            additive = tuple(2 * part for part in (*score.query_map[0].parameters(), score.vector.squeeze(0)))
        else:  # a bilinear score only scales its queries, so the keys may be scaled instead
            keys = score.prepare_queries(keys)
        outputs, *last = _FedLSTM.apply(
            linear(inputs.transpose(0, 1).contiguous(), from_inputs, w_bias + u_bias),
            *state,
            torch.cat([from_fed, u], dim=1),
            keys,
            source.values.squeeze(1),
            torch.where(source.mask[:, 0, 0], 0, -torch.inf),
            *additive,
            *self.combine.parameters(),
            *(list(self.squash.parameters()) or (None, None)),
            self.dropout(inputs.new_ones(time, batch, self.combine.out_features)),
        )
        return outputs, (last[0], last[1])


class _Feeding(NamedTuple):
    """What the pass reads. Without `vector` the score is q · k, and without `gain` the output goes through tanh."""

    gates: Float[Tensor, "time batch gates"]  # the inputs' part, with both biases
    hidden: Float[Tensor, "batch hidden"]
    cell: Float[Tensor, "batch hidden"]
    recurrent: Float[Tensor, "gates fed_and_hidden"]
    keys: Float[Tensor, "batch key width"]
    values: Float[Tensor, "batch key value_width"]
    padding: Float[Tensor, "batch key"]  # 0 or minus infinity
    query: Float[Tensor, "width hidden"] | None
    query_bias: Float[Tensor, " width"] | None
    vector: Float[Tensor, " width"] | None  # the score is vector · σ(q + k), up to a constant
    combine: Float[Tensor, "output hidden_and_value"]
    combine_bias: Float[Tensor, " output"]
    gain: Float[Tensor, " output"] | None
    shift: Float[Tensor, " output"] | None
    kept: Float[Tensor, "time batch output"]  # dropout's factors


class _FedLSTM(torch.autograd.Function):
    """From a `_Feeding` to the outputs and, without gradients, the last hidden state and cell."""

    @staticmethod
    def forward(ctx: Any, *arguments: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        given = _Feeding(*arguments)  # type: ignore[arg-type]
        time, batch, _ = given.gates.shape
        size, width = given.hidden.shape[1], len(given.combine)
        # Row t + 1 is step t's [output; h; context]. Its first two parts feed the gates, and its last two the output.
        joined = given.gates.new_empty(time + 1, batch, width + given.combine.shape[1])
        outputs, hiddens, contexts = joined.split([width, size, given.values.shape[2]], dim=2)
        outputs[0], hiddens[0] = 0, given.hidden
        cell, steps = given.cell, []
        for t in range(time):
            first = 0 if t else width  # nothing is fed to the first step
            gates = product(joined[t, :, first : width + size], given.recurrent[:, first:]).add_(given.gates[t])
            before = cell
            hidden, cell, squashed = open_gates(gates, cell)
            hiddens[t + 1] = hidden

            if given.vector is None or given.query is None:
                sums, logits = None, torch.bmm(hidden[:, None], given.keys.mT)[:, 0]
            else:
                sums = (product(hidden, given.query, given.query_bias)[:, None] + given.keys).sigmoid_()
                logits = sums @ given.vector
            weights = logits.add_(given.padding).softmax(dim=1)
            contexts[t + 1] = torch.bmm(weights[:, None], given.values)[:, 0]

            raw = product(joined[t + 1, :, width:], given.combine, given.combine_bias)
            output, *moments = (
                (quick_tanh(raw),)
                if given.gain is None
                else _aten.native_layer_norm(raw, [width], given.gain, given.shift, _NORM_EPSILON)
            )
            torch.mul(output, given.kept[t], out=outputs[t + 1])
            steps.append(_Step(gates, before, squashed, sums, weights, raw if moments else output, moments))
        ctx.save_for_backward(*arguments)
        ctx.joined, ctx.steps = joined, steps
        last = hiddens[-1].clone(), cell
        ctx.mark_non_differentiable(*last)
        return outputs[1:].transpose(0, 1).clone(memory_format=torch.contiguous_format), *last

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        given, joined = _Feeding(*ctx.saved_tensors), ctx.joined
        size, width = given.hidden.shape[1], len(given.combine)
        additive = _AdditiveGradients(given) if given.vector is not None else None
        for_gates, for_raws = torch.empty_like(given.gates), torch.empty_like(given.kept)
        for_later = joined.new_zeros(joined.shape[1], width + size)
        for_cell = torch.zeros_like(given.cell)
        for_norms, for_contexts, for_logits = [], [], []
        for t, step in reversed(list(enumerate(ctx.steps))):
            for_output = (gradient[:, t] + for_later[:, :width]).mul_(given.kept[t])
            if given.gain is None:
                _aten.tanh_backward(for_output, step.output, grad_input=for_raws[t])
            else:
                for_raws[t], *for_norm = _aten.native_layer_norm_backward(
                    for_output, step.output, [width], *step.moments, given.gain, given.shift, [True] * 3
                )
                for_norms.append(torch.stack(for_norm))
            for_hidden, for_context = product(for_raws[t], given.combine.T).tensor_split([size], dim=1)
            for_hidden = for_hidden + for_later[:, width:]

            for_weights = torch.bmm(for_context[:, None], given.values.mT)[:, 0]
            for_logit = _aten._softmax_backward_data(for_weights, step.weights, 1, step.weights.dtype)
            for_hidden += additive.step(for_logit, step.sums) if additive else (for_logit[:, None] @ given.keys)[:, 0]
            for_contexts.append(for_context)
            for_logits.append(for_logit)

            _gates_backward(step, for_hidden, for_cell, for_gates[t])
            for_later = product(for_gates[t], given.recurrent[:, 0 if t else width :].T)

        rows, hiddens = joined.flatten(0, 1), joined[1:, :, width : width + size]
        before, after = rows[: -joined.shape[1], : width + size], rows[joined.shape[1] :, width:]
        weights = torch.stack([step.weights for step in ctx.steps], dim=2)
        for_score = (
            additive.totals(hiddens.flatten(0, 1))
            if additive
            else (torch.stack(for_logits[::-1], dim=2) @ hiddens.transpose(0, 1), None, None, None)
        )
        return (
            for_gates,
            for_later,
            for_cell,
            outer_sum(for_gates.flatten(0, 1), before),
            for_score[0],
            weights @ torch.stack(for_contexts[::-1], dim=1),
            None,
            *for_score[1:],
            outer_sum(for_raws.flatten(0, 1), after),
            for_raws.sum((0, 1)),
            *(torch.stack(for_norms).sum(0) if for_norms else (None, None)),
            None,
        )


class _Step(NamedTuple):
    """What the backward pass needs of one step."""

    gates: Float[Tensor, "batch gates"]
    cell_before: Float[Tensor, "batch hidden"]
    squashed_cell: Float[Tensor, "batch hidden"]
    sums: Float[Tensor, "batch key width"] | None  # σ(q + k)
    weights: Float[Tensor, "batch key"]
    output: Float[Tensor, "batch output"]  # after tanh, or before normalisation
    moments: list[Tensor]


def _gates_backward(step: _Step, for_hidden: Tensor, for_cell: Tensor, for_gates: Tensor) -> None:
    """Fills `for_gates`, and takes `for_cell` one step back."""
    i, f, g, o = step.gates.chunk(4, dim=1)
    for_i, for_f, for_g, for_o = for_gates.chunk(4, dim=1)
    for_cell.addcmul_(_aten.tanh_backward(for_hidden, step.squashed_cell), o)
    _aten.sigmoid_backward(for_cell * g, i, grad_input=for_i)
    _aten.sigmoid_backward(for_cell * step.cell_before, f, grad_input=for_f)
    _aten.tanh_backward(for_cell * i, g, grad_input=for_g)
    _aten.sigmoid_backward(for_hidden * step.squashed_cell, o, grad_input=for_o)
    for_cell.mul_(f)


class _AdditiveGradients:
    """Gathers the additive score's gradients from the last step to the first."""

    def __init__(self, given: _Feeding) -> None:
        assert given.query is not None and given.vector is not None
        self._vector, self._query = given.vector, given.query
        self._for_keys, self._slopes = torch.zeros_like(given.keys), torch.empty_like(given.keys)
        self._for_vector = torch.zeros_like(given.keys[:, :1])
        self._for_queries: list[Tensor] = []

    def step(self, for_logits: Float[Tensor, "batch key"], sums: Tensor) -> Float[Tensor, "batch hidden"]:
        self._for_vector.baddbmm_(for_logits[:, None], sums)
        torch.addcmul(sums, sums, sums, value=-1, out=self._slopes)
        self._for_keys.addcmul_(self._slopes, for_logits[..., None])
        self._for_queries.append(torch.bmm(for_logits[:, None], self._slopes)[:, 0].mul_(self._vector))
        return product(self._for_queries[-1], self._query.T)

    def totals(self, hiddens: Float[Tensor, "rows hidden"]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For the keys, the query's map and bias, and the vector."""
        for_queries = torch.cat(self._for_queries[::-1])
        for_keys = self._for_keys.mul_(self._vector)
        return for_keys, outer_sum(for_queries, hiddens), for_queries.sum(0), self._for_vector.sum((0, 1))
