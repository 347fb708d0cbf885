"""The examples' attention, packed small enough for one page. unpack.js is the inverse."""

import base64
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.decomposition.terms import LayerMap
from seqlens.analysis.heads.head import HeadId
from seqlens.analysis.heads.word_pairs import Step
from seqlens.analysis.subwords import merged
from seqlens.core.hooks import LayerId
from seqlens.core.trace import ForcedScores, Tokens, Trace
from seqlens.report.format import visible

TERM_STEP = 1 / 4  # of a score
_TRIAL_ROWS = 32
_FEWEST_ROWS_OF_TERMS = 8


@dataclass(frozen=True)
class Side:
    """One example's source, decoder inputs or outputs."""

    labels: list[str]
    special: list[bool]  # special tokens and the prefix
    groups: list[int]  # for each token, which of `words` it is merged into
    words: list[str]
    seconds: float | None

    @staticmethod
    def of(tokens: Tokens, row: int) -> "Side":
        labels, (groups, words) = tokens.labels[row], merged(tokens, row)
        special = (~tokens.ordinary[row, : len(labels)]).tolist()
        if tokens.seconds is not None:
            return Side(labels, special, groups, words, tokens.seconds)
        return Side(list(map(visible, labels)), special, groups, [visible(word or " ") for word in words], None)


@dataclass(frozen=True)
class PackedMap:
    source: Side
    inputs: Side
    outputs: Side
    confidences: list[float | None]  # the probability of each output token; None for a prompt
    # By "site.layer": "weights" and "terms", each with how many of the first queries it holds. Either may be left out.
    layers: dict[str, dict[str, dict[str, Any]]]
    cover: Float[Tensor, "query key"]  # the mean of a few heads, with a row for each output


@torch.no_grad()
def pack_maps(
    maps: Iterable[tuple[Trace, int, list[LayerMap]]],
    forced: Iterable[ForcedScores],
    count: int,
    room: int,
    cover: Mapping[HeadId, Step],
) -> dict[int, PackedMap]:
    """By example index. Each gets an equal part of the bytes that are left, and the short ones come first."""
    confidences = {
        index: [
            round(p, 4) if is_scored else None for p, is_scored in zip(log_probs.exp().tolist(), scored, strict=True)
        ]
        for batch in forced
        for index, log_probs, scored in zip(batch.indices, batch.log_probs, batch.scored, strict=True)
    }
    packed: dict[int, PackedMap] = {}
    for trace, row, layers in maps:
        source, inputs, outputs = (
            Side.of(tokens, row) for tokens in (trace.source, trace.decoder_inputs, trace.outputs)
        )
        chunks, size = _pack_layers(layers, next(iter(cover))[:2], room // (count - len(packed)))
        room -= size
        index, mean = trace.indices[row], _mean_of(cover, layers)
        packed[index] = PackedMap(source, inputs, outputs, confidences[index][: len(outputs.labels)], chunks, mean)
    return packed


def _mean_of(heads: Mapping[HeadId, Step], layers: Sequence[LayerMap]) -> Float[Tensor, "query key"]:
    weights = {each.layer.place: each.weights(each.shape[1]) for each in layers}
    # An output is read one step after it is written. The end token never is, and keeps its own row.
    rows = {"writing": lambda own: own, "reading": lambda own: torch.cat([own[1:], own[-1:]])}
    return torch.stack([rows[step](weights[head[:2]][head.head]) for head, step in heads.items()]).mean(0)


def _stages(layers: Sequence[LayerMap], first: LayerId) -> list[tuple[str, list[LayerMap]]]:
    """Weights before terms and cross-attention before the rest, but for the terms of the layer that is shown first."""
    sites = [list(of_site) for _, of_site in groupby(layers, lambda each: each.layer.place[0])]
    shown = [each for each in layers if each.planes and each.layer.place == first]
    others = [[each for each in of_site if each.planes and each.layer.place != first] for of_site in sites]
    stages = [*(("weights", of_site) for of_site in sites), *(("terms", of_site) for of_site in others)]
    return [(kind, chosen) for kind, chosen in [stages[0], ("terms", shown), *stages[1:]] if chosen]


def _pack_layers(
    layers: Sequence[LayerMap], first: LayerId, room: int
) -> tuple[dict[str, dict[str, dict[str, Any]]], int]:
    """What does not fit keeps its first queries."""
    chunks: dict[str, dict[str, dict[str, Any]]] = {_name(layer): {} for layer in layers}
    left, stages = room, _stages(layers, first)
    for number, (kind, chosen) in enumerate(stages, 1):
        pack, queries = _PACKERS[kind], chosen[0].shape[1]
        tried = min(queries, _TRIAL_ROWS)
        row_bytes = len(pack(chosen[len(chosen) // 2], tried)) * len(chosen) / tried
        rows = queries if row_bytes * queries <= left else int(left / (1 if number == len(stages) else 2) / row_bytes)
        if kind == "terms" and rows < min(queries, _FEWEST_ROWS_OF_TERMS):
            continue
        for layer in chosen:
            data = pack(layer, max(rows, 1))
            chunks[_name(layer)][kind] = {"rows": max(rows, 1), "data": base64.b64encode(data).decode()}
            left -= len(data)
    return chunks, room - left


def _name(layer: LayerMap) -> str:
    return "{}.{}".format(*layer.layer.place)


def weight_bytes(weights: Tensor) -> bytes:
    """One byte a weight. It holds the square root, which keeps small weights apart."""
    return (weights.clamp(0, 1).sqrt() * 255).round().to(torch.uint8).numpy().tobytes()


def _weights(layer: LayerMap, rows: int) -> bytes:
    return _deflated(weight_bytes(layer.weights(rows)))


def _terms(layer: LayerMap, rows: int) -> bytes:
    """In whole steps, with the sign in the lowest bit: the low bytes, then the high ones, which are mostly 0."""
    # Running sums are rounded, so that the errors of ten terms do not add up.
    sums = (layer.terms(rows).cumsum(1) / TERM_STEP).round()
    steps = sums.diff(dim=1, prepend=torch.zeros_like(sums[:, :1])).clamp(-32767, 32767).int()
    folded = (2 * steps.abs() - (steps < 0).int()).flatten()
    return _deflated(torch.cat([folded % 256, folded // 256]).to(torch.uint8).numpy().tobytes())


def _deflated(data: bytes) -> bytes:
    # These bytes have runs and a skewed distribution, but no repeats worth searching for.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(data) + packer.flush()


_PACKERS: dict[str, Callable[[LayerMap, int], bytes]] = {"weights": _weights, "terms": _terms}
