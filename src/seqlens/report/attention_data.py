"""Packs the attention of the shown examples small enough to fit in one page. assets/unpack.js is the inverse."""

import base64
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
from seqlens.analysis.subwords import merge_subwords
from seqlens.core.hooks import LayerId
from seqlens.core.trace import ForcedScores, Tokens, Trace
from seqlens.report.format import visible
from seqlens.report.packing import deflate, weight_bytes

TERM_STEP = 1 / 4  # the terms of an attention score are rounded to multiples of this
_MAX_TERM_STEPS = 32767  # with its sign, this fills two bytes
_TRIAL_ROWS = 32  # this many queries are packed to estimate the size of the rest
_MIN_ROWS_OF_TERMS = 8

# By "site.layer", then by "weights" or "terms": the packed `data`, and how many `rows` (first queries) it holds.
PackedLayers = dict[str, dict[str, dict[str, Any]]]


@dataclass(frozen=True)
class Side:
    """The tokens along one axis of an example's attention map: its source, its decoder inputs or its outputs."""

    labels: list[str]
    special: list[bool]  # true for special tokens and the prefix
    groups: list[int]  # for each token, the index in `words` of the word that it is merged into
    words: list[str]
    seconds: float | None  # set only where the tokens are frames of audio

    @staticmethod
    def from_tokens(tokens: Tokens, row: int) -> "Side":
        """Take one example out of a batch of tokens."""
        labels = tokens.labels[row]
        groups, words = merge_subwords(tokens, row)
        special = (~tokens.ordinary[row, : len(labels)]).tolist()
        if tokens.seconds is None:
            labels = [visible(label) for label in labels]
            words = [visible(word or " ") for word in words]
        return Side(labels, special, groups, words, tokens.seconds)


@dataclass(frozen=True)
class PackedMap:
    """The attention of every layer on one example, as the page stores it."""

    source: Side
    inputs: Side
    outputs: Side
    confidences: list[float | None]  # the probability of each output token; None for a prompt
    layers: PackedLayers  # a layer's weights or terms may be left out
    cover: Float[Tensor, "query key"]  # the mean of a few heads, with a row for each output token

    def as_json(self) -> dict[str, Any]:
        """Return what the page's scripts read of it."""
        return {
            "source": vars(self.source),
            "inputs": vars(self.inputs),
            "outputs": vars(self.outputs),
            "confidences": self.confidences,
            "layers": self.layers,
        }


@torch.no_grad()
def pack_maps(
    maps: Iterable[tuple[Trace, int, list[LayerMap]]],
    forced: Iterable[ForcedScores],
    count: int,
    byte_budget: int,
    cover_heads: Mapping[HeadId, Step],
) -> dict[int, PackedMap]:
    """Pack the attention of several examples into a budget of bytes.

    Each example gets an equal part of the bytes that are left. Short examples come first, so that what they do not
    need goes to the long ones.

    Args:
        maps: For each example, its trace, its row in that trace and its layers.
        forced: The model's scores for the same outputs.
        count: The number of examples.
        byte_budget: The bytes for all the examples together.
        cover_heads: The heads that the opening picture averages. The first one's layer is shown first.

    Returns:
        The packed maps, by the index of their example.
    """
    confidences = _confidences(forced)
    first_head = next(iter(cover_heads))
    first_layer = (first_head.site, first_head.layer)

    packed: dict[int, PackedMap] = {}
    for trace, row, layers in maps:
        examples_left = count - len(packed)
        packed_layers, size = _pack_layers(layers, first_layer, byte_budget // examples_left)
        byte_budget -= size

        index = trace.indices[row]
        outputs = Side.from_tokens(trace.outputs, row)
        packed[index] = PackedMap(
            source=Side.from_tokens(trace.source, row),
            inputs=Side.from_tokens(trace.decoder_inputs, row),
            outputs=outputs,
            confidences=confidences.get(index, [])[: len(outputs.labels)],
            layers=packed_layers,
            cover=_mean_weights(cover_heads, layers),
        )
    return packed


def _confidences(forced: Iterable[ForcedScores]) -> dict[int, list[float | None]]:
    """Return the probability of each output token, by the index of its example."""
    confidences = {}
    for batch in forced:
        for index, log_probs, scored in zip(batch.indices, batch.log_probs, batch.scored, strict=True):
            tokens = zip(log_probs.exp().tolist(), scored, strict=True)
            confidences[index] = [round(prob, 4) if is_scored else None for prob, is_scored in tokens]
    return confidences


def _mean_weights(heads: Mapping[HeadId, Step], layers: Sequence[LayerMap]) -> Float[Tensor, "query key"]:
    by_layer = {layer_map.layer.layer_id: layer_map.weights(_query_count(layer_map)) for layer_map in layers}
    of_heads = []
    for head, step in heads.items():
        weights = by_layer[head.site, head.layer][head.head]
        if step == "reading":
            # An output is read one step after it is written. The end token never is, and keeps its own row.
            weights = torch.cat([weights[1:], weights[-1:]])
        of_heads.append(weights)
    return torch.stack(of_heads).mean(0)


def _packing_order(layers: Sequence[LayerMap], first_layer: LayerId) -> list[tuple[str, list[LayerMap]]]:
    """Return what to pack, the most important first, as "weights" or "terms" with the layers of one site.

    Weights come before terms, and cross-attention before the other sites. The exception is the layer that is shown
    first, whose terms come second of all.
    """
    sites = [list(site_layers) for _, site_layers in groupby(layers, lambda layer_map: layer_map.layer.layer_id[0])]
    stages = [("weights", site_layers) for site_layers in sites]

    shown_first = [layer_map for layer_map in layers if layer_map.num_terms and layer_map.layer.layer_id == first_layer]
    stages.insert(1, ("terms", shown_first))
    for site_layers in sites:
        others = [
            layer_map for layer_map in site_layers if layer_map.num_terms and layer_map.layer.layer_id != first_layer
        ]
        stages.append(("terms", others))
    return [(kind, stage_layers) for kind, stage_layers in stages if stage_layers]


def _pack_layers(layers: Sequence[LayerMap], first_layer: LayerId, byte_budget: int) -> tuple[PackedLayers, int]:
    """Pack one example's layers, and return them with their size. A map that does not fit keeps its first queries."""
    packed: PackedLayers = {_layer_name(layer_map): {} for layer_map in layers}
    bytes_left = byte_budget
    stages = _packing_order(layers, first_layer)
    for number, (kind, stage_layers) in enumerate(stages, 1):
        pack = _PACKERS[kind]
        queries = _query_count(stage_layers[0])
        trial_rows = min(queries, _TRIAL_ROWS)
        middle_layer = stage_layers[len(stage_layers) // 2]
        bytes_per_row = len(pack(middle_layer, trial_rows)) * len(stage_layers) / trial_rows

        if bytes_per_row * queries <= bytes_left:
            rows = queries
        elif number == len(stages):
            rows = int(bytes_left / bytes_per_row)
        else:
            rows = int(bytes_left / 2 / bytes_per_row)  # the later stages keep half
        if kind == "terms" and rows < min(queries, _MIN_ROWS_OF_TERMS):
            continue

        rows = max(rows, 1)
        for layer_map in stage_layers:
            data = pack(layer_map, rows)
            packed[_layer_name(layer_map)][kind] = {"rows": rows, "data": base64.b64encode(data).decode()}
            bytes_left -= len(data)
    return packed, byte_budget - bytes_left


def _query_count(layer_map: LayerMap) -> int:
    _, queries, _ = layer_map.shape
    return queries


def _layer_name(layer_map: LayerMap) -> str:
    site, layer = layer_map.layer.layer_id
    return f"{site}.{layer}"


def _pack_weights(layer_map: LayerMap, rows: int) -> bytes:
    return deflate(weight_bytes(layer_map.weights(rows).numpy()))


def _pack_terms(layer_map: LayerMap, rows: int) -> bytes:
    """Store each term as a whole number of steps, with the sign in the lowest bit.

    All the low bytes come first and then the high ones, which are mostly 0 and so compress well.
    """
    # The running sums are rounded, so that the errors of ten terms do not add up.
    sums = (layer_map.terms(rows).cumsum(1) / TERM_STEP).round()
    steps = sums.diff(dim=1, prepend=torch.zeros_like(sums[:, :1]))
    steps = steps.clamp(-_MAX_TERM_STEPS, _MAX_TERM_STEPS).int()
    unsigned = (2 * steps.abs() - (steps < 0).int()).flatten()
    low_then_high = torch.cat([unsigned % 256, unsigned // 256])
    return deflate(low_then_high.to(torch.uint8).numpy().tobytes())


_PACKERS: dict[str, Callable[[LayerMap, int], bytes]] = {"weights": _pack_weights, "terms": _pack_terms}
