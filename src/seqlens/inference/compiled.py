"""A fast path for searching the usual recurrent network on a CPU, as `auto`, `lstm` and `luong` build it.

A step is one call of a compiled kernel in place of forty of PyTorch, and so is a whole greedy search.
"""

import math
from collections.abc import Sequence
from typing import Any, final

import torch
from jaxtyping import Int
from torch import Tensor, nn

from seqlens.core.batch import Batch
from seqlens.core.hooks import NO_HOOKS
from seqlens.core.steppable import Step, Tree
from seqlens.models.decoders.luong import RecurrentDecoder
from seqlens.models.network import Network
from seqlens.nn.attention import Attention
from seqlens.nn.attention.scores import Bilinear
from seqlens.nn.attention.weightings import Soft
from seqlens.nn.cells.lstm import LSTM
from seqlens.nn.embedding import Embedded
from seqlens.nn.kernels.decoder import DecoderKernel, DecoderWeights, Map, Source
from seqlens.nn.kernels.library import can_take
from seqlens.nn.outputs.softmax import Softmax
from seqlens.nn.positions import Positions
from seqlens.search.decoding import Hypothesis

_MIN_HYPOTHESES_TO_PACK = 3


def can_compile(network: Network) -> bool:
    """Return whether the kernel computes just what this network's `step` does. Any encoder will do."""
    decoder = network.decoder
    if type(network) is not Network or not isinstance(decoder, RecurrentDecoder) or decoder.config.layers_above:
        return False
    attention = decoder.attention
    if not isinstance(attention, Attention) or attention.coverage or attention.gate:
        return False
    inputs = network.target_inputs
    weight = decoder.combine.weight
    return (
        isinstance(attention.score, Bilinear)
        and isinstance(attention.weighting, Soft)
        and all(isinstance(cell, LSTM) for cell in decoder.cells)
        and isinstance(inputs, Embedded)
        and type(inputs.positions) is Positions
        and isinstance(network.output, Softmax)
        and not network.training
        and weight.is_cpu
        and weight.dtype == torch.float32
        and can_take("decoder-kernel", torch.float32)
    )


@final
class CompiledNetwork:
    """A `Steppable` that stands in for a network during one search, in which its weights must not change.

    Args:
        network: One for which `can_compile` holds.
        hypotheses: How many the whole search starts with.
    """

    def __init__(self, network: Network, hypotheses: int) -> None:
        self._network = network
        with torch.no_grad():
            self._kernel = DecoderKernel(_weights(network), packs=hypotheses >= _MIN_HYPOTHESES_TO_PACK)

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        network = self._network
        (keys, values, mask), state = network.decoder.start(network.encode(batch), NO_HOOKS)
        parts = [part for hidden_and_memory in state.cells for part in hidden_and_memory]
        if state.last_output is not None:
            parts.append(state.last_output[:, 0])
        source = Source(
            keys.transpose(1, 2).contiguous(), values.transpose(1, 2).contiguous(), mask[:, 0, 0].contiguous()
        )
        return source, torch.cat(parts, dim=1)

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        return Step(*self._kernel.step(context, state, tokens))

    @torch.inference_mode()
    def greedy_search(
        self, batch: Batch, limits: Int[Tensor, " batch"], length_penalty: float, banned: Sequence[int]
    ) -> list[list[Hypothesis]]:
        """Return what `beam_search` returns with a beam of one."""
        outputs = self._kernel.greedy(*self.start(batch), limits, list(banned))
        room = int(outputs.lengths.max()) + 1
        columns = [column[:, :room].tolist() for column in outputs[:3]]
        results = []
        for tokens, log_probs, positions, length, truncated in zip(
            *columns, outputs.lengths.tolist(), outputs.truncated.tolist(), strict=True
        ):
            log_prob = sum(log_probs[: length + 1])
            score = log_prob / (length + 1) ** length_penalty
            hypothesis = Hypothesis(score, log_prob, tokens[:length], log_probs[:length], positions[:length], truncated)
            results.append([hypothesis] if log_prob > -math.inf else [])  # nor does a NaN give an output
        return results


def _weights(network: Any) -> DecoderWeights:
    decoder = network.decoder
    attention = decoder.attention
    inputs = network.target_inputs
    layers = []
    for cell in decoder.cells:
        weight_ih, weight_hh, bias = cell.weights()
        layers += [Map(weight_ih), Map(weight_hh, bias)]
    return DecoderWeights(
        table=inputs.table.weight,
        table_scale=inputs.factor,
        layers=layers,
        fed_width=decoder.width if decoder.config.input_feeding else 0,
        heads=attention.heads,
        query=_optional_map(attention.query),
        query_scale=attention.score.scale,
        merge_heads=_optional_map(attention.output),
        combine=Map(decoder.combine.weight, decoder.combine.bias),
        norm=decoder.squash if decoder.config.normalize else None,
        logits=Map(network.output.table.weight, network.output.bias),
    )


def _optional_map(module: nn.Module) -> Map | None:
    if isinstance(module, nn.Linear):
        return Map(module.weight, module.bias)
    return None
