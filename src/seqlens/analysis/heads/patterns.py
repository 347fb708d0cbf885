"""Where a head looks, read from its weights alone, so that it holds for any score."""

from dataclasses import dataclass, fields

import torch
from jaxtyping import Float
from torch import Tensor

from seqlens.analysis.layers import Layer

# With one token and the end token, every weight falls on the first or the last key, and says nothing of a sink.
MIN_KEYS_FOR_SINK = 3


@dataclass(frozen=True)
class AttentionPatterns:
    """Means over queries; None where there was nothing to measure."""

    focus: float | None = None  # the largest weight
    on_first: float | None = None  # the weight on the first key
    on_last: float | None = None
    on_special: float | None = None  # and on special tokens
    on_special_by_norm: float | None = None  # their part of Σ weight × ‖value‖ (Kobayashi et al. 2020)
    special_value_norm: float | None = None  # the mean ‖value‖ of special tokens, over that of ordinary ones
    on_prefix: float | None = None  # the same three for the tokens of a prefix
    on_prefix_by_norm: float | None = None
    prefix_value_norm: float | None = None
    on_padding: float | None = None  # for sound: the weight on the added silence, which all other measures ignore
    in_order: float | None = None  # for sound: the weight that lies in each token's own stretch of it
    forward: float | None = None  # how often the most attended ordinary key moves on from one step to the next
    backward: float | None = None  # or back; otherwise it stays
    on_previous: float | None = None  # for self-attention: the weight on the token before the query's own,
    on_self: float | None = None  # on its own,
    on_next: float | None = None  # and on the one after


class PatternSums:
    def __init__(self, heads: int) -> None:
        self._heads = heads
        self._sums: dict[str, Tensor] = {}  # the total and the count, for each head

    def add(self, layer: Layer) -> None:
        weights, keys = layer.weights, layer.visible.sum(-1)
        has_choice, has_middle = keys > 1, keys >= MIN_KEYS_FOR_SINK
        last = layer.key_tokens.mask.sum(-1) - 1
        self._note("focus", focus := weights.amax(-1), has_choice)
        self._note("on_first", weights[..., 0], has_middle)
        self._note("on_last", weights[torch.arange(len(weights)), :, :, last], has_middle)
        norms = torch.where(layer.key_tokens.mask[:, None], torch.linalg.vector_norm(layer.attention.values, dim=-1), 0)
        self._note("ordinary_value_norm", norms, layer.key_tokens.ordinary[:, None])
        self._add_marked("special", layer.key_tokens.special[:, None], weights, norms, has_middle)
        if (prefix := layer.key_tokens.prefix[:, None]).any():
            # The prefix's own tokens attend to each other, which says nothing about a sink.
            self._add_marked("prefix", prefix, weights, norms, has_middle & ~layer.query_tokens.prefix[:, None])
        if layer.key_tokens.seconds is not None:
            self._add_sound(layer, has_choice)

        top, attended = (weights * layer.key_tokens.ordinary[:, None, None]).max(-1)
        looks = has_choice & (top > focus / 10)  # and does not just rest
        self._note("forward", attended.diff() > 0, looks[..., 1:] & looks[..., :-1])
        self._note("backward", attended.diff() < 0, looks[..., 1:] & looks[..., :-1])
        if layer.attention.site != "cross":
            self._note("on_previous", weights.diagonal(-1, 2, 3), has_middle[..., 1:])
            self._note("on_self", weights.diagonal(0, 2, 3), has_middle)
            self._note("on_next", weights.diagonal(1, 2, 3), has_middle[..., 1:])

    def _add_marked(self, name: str, marked: Tensor, weights: Tensor, norms: Tensor, counted: Tensor) -> None:
        sums = weights @ torch.stack([marked.expand_as(norms), marked * norms, norms], dim=-1)
        self._note(f"on_{name}", sums[..., 0], counted)
        self._note(f"on_{name}_by_norm", (sums[..., 1] / sums[..., 2]).nan_to_num(), counted)
        self._note(f"{name}_value_norm", norms, marked)

    def _add_sound(self, layer: Layer, counted: Tensor) -> None:
        self._note("on_padding", 1 - layer.real_weights.sum(-1), counted)
        if layer.attention.site == "cross":
            spoken = layer.query_tokens.ordinary[:, None]
            kept = _weight_in_order(layer.weights * spoken[..., None])[..., None]
            self._note("in_order", kept / spoken.sum(-1, keepdim=True).clamp(min=1), spoken)

    def _note(self, name: str, values: Tensor, counted: Tensor) -> None:
        sums = torch.stack([(values * counted).sum((0, 2)), counted.sum((0, 2)).expand(self._heads)]).double()
        self._sums[name] = self._sums.get(name, 0) + sums

    def of_head(self, head: int) -> AttentionPatterns:
        means = {name: float(sums[0, head] / sums[1, head]) for name, sums in self._sums.items() if sums[1, head]}
        for name in ("special_value_norm", "prefix_value_norm"):
            if (norm := means.pop(name, None)) is not None and (ordinary := means.get("ordinary_value_norm")):
                means[name] = norm / ordinary
        return AttentionPatterns(**{field.name: means.get(field.name) for field in fields(AttentionPatterns)})


def _weight_in_order(weights: Float[Tensor, "batch head query key"]) -> Float[Tensor, "batch head"]:
    """The most weight that the queries keep when the keys are cut into consecutive stretches, one for each query."""
    before = torch.nn.functional.pad(weights.cumsum(-1), (1, 0))
    best = torch.zeros_like(before[:, :, 0])  # by where the stretches so far end
    for of_query in before.unbind(2):
        best = (best - of_query).cummax(-1).values + of_query
    return best.amax(-1)
