"""One pass of a model over a sample, gathered from its traces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.analysis.dynamics.states import States, Text
from seqlens.core.trace import Tokens, Trace


@dataclass(frozen=True)
class Looking:
    """The top cross-attention. Queries, keys and weights are those of one head; the rest holds all heads."""

    head: int
    heads: int
    decomposes: bool  # the weights are the softmax of queries · keys
    queries: States
    keys: States
    values: States
    contexts: Float[Tensor, "step value_width"]
    attended: Int[Tensor, " step"]  # the source position with the most weight
    on_last: Float[Tensor, " step"]  # the weight on the last source position
    first_map: Float[Tensor, "target source"]  # the weights of the first example


@dataclass(frozen=True)
class Observation:
    encoder: States
    decoder: States  # its text is what the decoder read
    outputs: Text
    looking: Looking | None


def observe(traces: Iterable[Trace], head: int = 0) -> Observation:
    """The traces must hold hidden states."""
    kept = [_with_top_layer(trace) for trace in traces]
    # Batches come by length. The first example is the one that is drawn, so it should be of a usual length.
    kept = kept[len(kept) // 2 :] + kept[: len(kept) // 2]
    source, inputs = _text([trace.source for trace in kept]), _text([trace.decoder_inputs for trace in kept])
    encoder, decoder = [], []
    for trace in kept:
        assert trace.encoder_states is not None and trace.decoder_states is not None
        encoder.append(trace.encoder_states[trace.source.mask])
        decoder.append(trace.decoder_states[trace.decoder_inputs.mask])
    return Observation(
        States(source, torch.cat(encoder)),
        States(inputs, torch.cat(decoder)),
        _text([trace.outputs for trace in kept]),
        _looking(kept, head, source, inputs) if kept[0].attention else None,
    )


def _with_top_layer(trace: Trace) -> Trace:
    cross = sorted((each for each in trace.attention if each.site == "cross"), key=lambda each: each.layer)
    return replace(trace, attention=cross[-1:])


def _text(batches: Sequence[Tokens]) -> Text:
    ids = torch.cat([tokens.ids[tokens.mask] for tokens in batches])
    labels = (label for tokens in batches for row in tokens.labels for label in row)
    return Text(
        ids,
        torch.cat([tokens.mask.nonzero()[:, 1] for tokens in batches]),
        torch.cat([tokens.ordinary[tokens.mask] for tokens in batches]),
        dict(zip(ids.tolist(), labels, strict=True)),
    )


def _looking(traces: Sequence[Trace], head: int, source: Text, inputs: Text) -> Looking:
    rows = []
    for trace in traces:
        (top,) = trace.attention
        read, steps, weights = trace.source.mask, trace.decoder_inputs.mask, top.weights[:, head]
        rows.append(
            (
                top.queries[:, head][steps],
                top.keys[:, head][read],
                top.values.transpose(1, 2).flatten(2)[read],
                (top.weights @ top.values).transpose(1, 2).flatten(2)[steps],
                weights.argmax(-1)[steps],
                weights[torch.arange(len(read)), :, read.sum(1) - 1][steps],
            )
        )
    queries, keys, values, contexts, attended, on_last = map(torch.cat, zip(*rows, strict=True))
    (top,) = traces[0].attention
    return Looking(
        head,
        top.weights.shape[1],
        top.bilinear and top.softmax and top.bias is None,
        States(inputs, queries),
        States(source, keys),
        States(source, values),
        contexts,
        attended,
        on_last,
        top.weights[0, head, : inputs.lengths[0], : source.lengths[0]],
    )
