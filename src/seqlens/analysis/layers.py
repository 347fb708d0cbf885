"""What differs between cross-attention and the two kinds of self-attention, so that no analysis has to know."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.core.hooks import SITES, LayerId, Site, TokensSeen
from seqlens.core.trace import AttentionTrace, Tokens, Trace

Counting = Literal["start", "end", "relative"]
COUNTINGS: tuple[Counting, ...] = get_args(Counting)
PARTS_OF_SOURCE = 24  # a relative position counts in these
_LAST_RELATIVE_STEP = 4 * PARTS_OF_SOURCE
CROSS: tuple[Site, ...] = ("cross",)
FOLDS = (0, 1)
Stream = Literal["source", "decoder"]
# Which tokens stand at the queries, and which at the keys.
STREAMS: dict[Site, tuple[Stream, Stream]] = {
    "cross": ("decoder", "source"),
    "encoder": ("source", "source"),
    "decoder": ("decoder", "decoder"),
}
_LEAST_WEIGHT = 1e-30


def source_positions(mask: Bool[Tensor, "batch source"]) -> Int[Tensor, "3 batch source"]:
    start, last = torch.arange(mask.shape[1]).expand(mask.shape), _last(mask)
    return torch.stack([start, (last - start).clamp(min=0), _relative(start, last)])


def decoder_positions(source_mask: Bool[Tensor, "batch source"], steps: int) -> Int[Tensor, "3 batch step"]:
    """A decoder always counts from its own start: in steps, or in parts of the source's length."""
    start = torch.arange(steps).expand(len(source_mask), steps)
    return torch.stack([start, start, _relative(start, _last(source_mask))])


def _last(mask: Tensor) -> Tensor:
    return mask.sum(1, keepdim=True) - 1


def _relative(start: Tensor, last: Tensor) -> Tensor:
    return (PARTS_OF_SOURCE * start / last.clamp(min=1)).round().long().clamp(max=_LAST_RELATIVE_STEP)


class Placed(NamedTuple):
    """Tokens, and their positions by each way of counting."""

    ids: Int[Tensor, "batch time"]
    positions: Int[Tensor, "counting batch time"]

    def select(self, rows: Tensor | slice, times: Tensor | slice = slice(None)) -> "Placed":
        return Placed(self.ids[rows][:, times], self.positions[:, rows][:, :, times])


def placed(tokens_seen: TokensSeen) -> dict[Stream, Placed]:
    source, mask, inputs = (tensor.cpu() for tensor in tokens_seen)
    return {
        "source": Placed(source, source_positions(mask)),
        "decoder": Placed(inputs, decoder_positions(mask, inputs.shape[1])),
    }


@dataclass(frozen=True)
class Layer:
    """One layer's attention over a batch, with the tokens that were read at its queries and at its keys."""

    attention: AttentionTrace
    query_tokens: Tokens
    key_tokens: Tokens
    query_places: Placed
    key_places: Placed
    indices: Int[Tensor, " batch"]

    @property
    def place(self) -> LayerId:
        return self.attention.site, self.attention.layer

    @property
    def heads(self) -> int:
        return self.attention.scores.shape[1]

    @property
    def folds(self) -> Int[Tensor, " batch"]:
        return fold_of(self.indices)

    @cached_property
    def visible(self) -> Bool[Tensor, "batch #head query key"]:
        """The keys that each real query may see."""
        return self.attention.mask & self.query_tokens.mask[:, None, :, None] & self.key_tokens.mask[:, None, None, :]

    @cached_property
    def real_weights(self) -> Float[Tensor, "batch head query key"]:
        """The model's weights, with zeros on the padding."""
        return torch.where(self.visible, self.attention.weights, 0)

    @cached_property
    def weights(self) -> Float[Tensor, "batch head query key"]:
        """The same, but the weight that a model of speech gives to its padding is shared out among the real frames."""
        if self.key_tokens.seconds is None:
            return self.real_weights
        return self.real_weights / self.real_weights.sum(-1, keepdim=True).clamp(min=_LEAST_WEIGHT)


def fold_of(indices: Int[Tensor, " batch"]) -> Int[Tensor, " batch"]:
    """Even and odd examples are the two halves."""
    return indices % len(FOLDS)


def streams(trace: Trace) -> dict[Stream, tuple[Tokens, Placed]]:
    places = placed(TokensSeen(trace.source.ids, trace.source.mask, trace.decoder_inputs.ids))
    return {"source": (trace.source, places["source"]), "decoder": (trace.decoder_inputs, places["decoder"])}


def layers(trace: Trace, sites: Collection[Site] = SITES) -> Iterator[Layer]:
    """In the order of SITES, then from the bottom up."""
    read, indices = streams(trace), torch.tensor(trace.indices)
    for attention in sorted(trace.attention, key=lambda each: (SITES.index(each.site), each.layer)):
        if attention.site in sites:
            (queries, query_places), (keys, key_places) = (read[stream] for stream in STREAMS[attention.site])
            yield Layer(attention, queries, keys, query_places, key_places, indices)
