"""Collecting the hidden states and the top cross-attention of a whole sample from its traces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.analysis.dynamics.states import FlatStates, FlatTokens
from seqlens.core.trace import Trace


@dataclass(frozen=True)
class CrossAttention:
    """The cross-attention of the top layer, over a whole sample.

    Queries, keys and weights are those of one head. Values and contexts hold all heads side by side.
    """

    head: int
    num_heads: int
    is_dot_product: bool  # the weights are softmax(queries · keys), without a bias
    queries: FlatStates
    keys: FlatStates
    values: FlatStates
    contexts: Float[Tensor, "step value_width"]  # Σ weight × value
    top_positions: Int[Tensor, " step"]  # the source position with the most weight
    weight_on_last: Float[Tensor, " step"]  # the weight on the last source position
    first_example_weights: Float[Tensor, "target source"]


@dataclass(frozen=True)
class Activations:
    """What a model computed on a sample, under teacher forcing."""

    encoder: FlatStates  # the top layer's states, at the source tokens
    decoder: FlatStates  # the top layer's states, at the tokens that the decoder read
    outputs: FlatTokens  # the tokens that the decoder was to write at those steps
    attention: CrossAttention | None  # None for a model without cross-attention


def collect_activations(traces: Iterable[Trace], head: int = 0) -> Activations:
    """Join traces, which must hold hidden states, into one record. `head` is a head of the top cross-attention."""
    batches = [_keep_top_cross_attention(trace) for trace in traces]
    # Batches come by length. The first example is the one that is drawn, so it should be of a usual length.
    middle = len(batches) // 2
    batches = batches[middle:] + batches[:middle]

    source = FlatTokens.from_batches([trace.source for trace in batches])
    decoder_inputs = FlatTokens.from_batches([trace.decoder_inputs for trace in batches])
    outputs = FlatTokens.from_batches([trace.outputs for trace in batches])
    encoder_states = []
    decoder_states = []
    for trace in batches:
        assert trace.encoder_states is not None and trace.decoder_states is not None
        encoder_states.append(trace.encoder_states[trace.source.mask])
        decoder_states.append(trace.decoder_states[trace.decoder_inputs.mask])
    attention = None
    if batches[0].attention:
        attention = _collect_attention(batches, head, source, decoder_inputs)
    return Activations(
        encoder=FlatStates(source, torch.cat(encoder_states)),
        decoder=FlatStates(decoder_inputs, torch.cat(decoder_states)),
        outputs=outputs,
        attention=attention,
    )


def _keep_top_cross_attention(trace: Trace) -> Trace:
    cross_layers = [layer for layer in trace.attention if layer.site == "cross"]
    cross_layers.sort(key=lambda layer: layer.layer)
    return replace(trace, attention=cross_layers[-1:])


def _collect_attention(
    traces: Sequence[Trace], head: int, source: FlatTokens, decoder_inputs: FlatTokens
) -> CrossAttention:
    queries = []
    keys = []
    values = []
    contexts = []
    top_positions = []
    weight_on_last = []
    for trace in traces:
        (layer,) = trace.attention
        source_mask = trace.source.mask
        step_mask = trace.decoder_inputs.mask
        weights = layer.weights[:, head]
        last_positions = source_mask.sum(1) - 1
        queries.append(layer.queries[:, head][step_mask])
        keys.append(layer.keys[:, head][source_mask])
        values.append(_concatenate_heads(layer.values)[source_mask])
        contexts.append(_concatenate_heads(layer.weights @ layer.values)[step_mask])
        top_positions.append(weights.argmax(-1)[step_mask])
        weight_on_last.append(weights[torch.arange(len(weights)), :, last_positions][step_mask])

    (first,) = traces[0].attention
    return CrossAttention(
        head=head,
        num_heads=first.weights.shape[1],
        is_dot_product=first.bilinear and first.softmax and first.bias is None,
        queries=FlatStates(decoder_inputs, torch.cat(queries)),
        keys=FlatStates(source, torch.cat(keys)),
        values=FlatStates(source, torch.cat(values)),
        contexts=torch.cat(contexts),
        top_positions=torch.cat(top_positions),
        weight_on_last=torch.cat(weight_on_last),
        first_example_weights=first.weights[0, head, : decoder_inputs.lengths[0], : source.lengths[0]],
    )


def _concatenate_heads(vectors: Float[Tensor, "batch head time width"]) -> Float[Tensor, "batch time head*width"]:
    return vectors.transpose(1, 2).flatten(2)
