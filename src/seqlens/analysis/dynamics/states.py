"""The vectors of a whole sample without their padding, and their components."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.analysis.decomposition.components import ComponentSums, Fit, Occurrences
from seqlens.analysis.decomposition.paths import LEAST_FRACTION_OF_EXAMPLES
from seqlens.analysis.layers import Placed
from seqlens.core.trace import Tokens, Trace

TINY = 1e-12


@dataclass(frozen=True)
class Text:
    """The tokens of all the examples, one example after another."""

    ids: Int[Tensor, " token"]
    positions: Int[Tensor, " token"]
    ordinary: Bool[Tensor, " token"]
    labels: dict[int, str]

    @cached_property
    def starts(self) -> Int[Tensor, " example"]:
        return (self.positions == 0).nonzero()[:, 0]

    @cached_property
    def lengths(self) -> Int[Tensor, " example"]:
        return self.starts.diff(append=torch.tensor([len(self.ids)]))

    @cached_property
    def examples(self) -> Int[Tensor, " token"]:
        return (self.positions == 0).cumsum(0) - 1

    @cached_property
    def usual_length(self) -> int:
        """The positions that enough examples reach."""
        return int((self.positions.bincount() >= LEAST_FRACTION_OF_EXAMPLES * len(self.starts)).sum())

    @cached_property
    def commonest(self) -> list[tuple[int, int]]:
        """The id and the count of each ordinary token."""
        ids, counts = self.ids[self.ordinary].unique(return_counts=True)
        return sorted(zip(ids.tolist(), counts.tolist(), strict=True), key=lambda pair: -pair[1])

    def step_means(self, values: Float[Tensor, " token"]) -> Float[Tensor, " position"]:
        return (self.positions.bincount(values) / self.positions.bincount())[: self.usual_length]


@dataclass(frozen=True)
class States:
    """A vector at each token. Components are fitted on these same vectors, with position counted from the start."""

    text: Text
    vectors: Float[Tensor, "token width"]

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    @property
    def path(self) -> Float[Tensor, "position width"]:
        """The temporal components of the usual positions."""
        return self.temporal[: self.text.usual_length]

    @property
    def temporal(self) -> Float[Tensor, "position width"]:
        return self._fit.table[: self._fit.positions, 0]

    def input_components(self, ids: list[int]) -> Float[Tensor, "id width"]:
        return self._fit.table[self._fit.positions + self._fit.row_of_token[ids], 0]

    def parts(self, rows: Int[Tensor, " row"]) -> Float[Tensor, "row 3 width"]:
        """The temporal, input and delta components of some tokens."""
        return self._fit.split(self.vectors[rows, None, None], self._places.select(rows))[:, 0, :, 0]

    @property
    def _places(self) -> Placed:
        return Placed(self.text.ids[:, None], self.text.positions[None, :, None])

    @cached_property
    def _fit(self) -> Fit:
        occurrences, count = Occurrences(), len(self.vectors)
        slots = occurrences.add(self._places, torch.ones(count, 1, dtype=torch.bool), torch.zeros(count).long())
        sums = ComponentSums(occurrences, 1, self.width)
        sums.add(self.vectors[:, None, None], slots)
        return sums.fit()


def degrees(left: Tensor, right: Tensor) -> Tensor:
    """The angles between vectors along the last axis."""
    return torch.cosine_similarity(left, right, dim=-1).clamp(-1, 1).acos().rad2deg()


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
