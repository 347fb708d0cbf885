"""Multi-head attention with any score and any weighting (Vaswani et al. 2017)."""

from typing import Annotated, NamedTuple, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.errors import SeqlensError
from seqlens.core.probe import Operands, Probe
from seqlens.core.registry import Settings
from seqlens.core.steppable import Tree, map_tree
from seqlens.nn.attention.parts import Lookup, ScoreConfig, WeightingConfig
from seqlens.nn.attention.scores import SCORES, ScaledConfig
from seqlens.nn.attention.weightings import WEIGHTINGS, SoftConfig
from seqlens.nn.linear import Linear
from seqlens.nn.positions import Positions


class AttentionConfig(Settings):
    score: Annotated[ScoreConfig, SCORES] = ScaledConfig()
    weighting: Annotated[WeightingConfig, WEIGHTINGS] = SoftConfig()
    heads: PositiveInt = 4
    projections: bool = True
    """Learn query, key, value and output maps. Without them, each head reads its own slice of the states."""


class Source(NamedTuple):
    """What queries look at, prepared once."""

    keys: Float[Tensor, "batch head key width"]
    values: Float[Tensor, "batch head key value_width"]
    mask: Bool[Tensor, "#batch 1 #query key"]


class Attended(NamedTuple):
    context: Float[Tensor, "batch query width"]
    weights: Float[Tensor, "batch head query key"] | None
    state: Tree


@final
class Attention(nn.Module):
    """contextᵢ = Σⱼ weighting(score(qᵢ, k))ⱼ vⱼ for each head."""

    def __init__(
        self, config: AttentionConfig, query_width: int, key_width: int, positions: Positions | None = None
    ) -> None:
        super().__init__()
        self.heads = config.heads
        self.width = query_width if config.projections else key_width
        _check_widths(config, query_width, self.width)

        def projection(inputs: int) -> nn.Module:
            return Linear(inputs, query_width, bias=False) if config.projections else nn.Identity()

        self.query, self.output = projection(query_width), projection(query_width)
        self.key, self.value = projection(key_width), projection(key_width)
        self.score = config.score.build(self.heads, query_width // self.heads, self.width // self.heads)
        self.weighting = config.weighting.build(self.heads, query_width // self.heads)
        self.positions = positions or Positions()

    def read(
        self,
        states: Float[Tensor, "batch key width"],
        mask: Bool[Tensor, "#batch 1 #query seen"],
        probe: Probe,
        step: int = 0,
    ) -> Source:
        keys = self.positions.mark_heads(self.score.prepare_keys(self._split(self.key(states))), step)
        return Source(probe("keys", keys, step), probe("values", self._split(self.value(states)), step), mask)

    def forward(
        self,
        states: Float[Tensor, "batch query width"],
        source: Source,
        probe: Probe,
        state: Tree = None,
        step: int = 0,
        need_weights: bool = False,
    ) -> Attended:
        """`states` may have several rows for each row of `source`: the hypotheses of a beam, one step each."""
        queries = self.positions.mark_heads(self.score.prepare_queries(self._split(self.query(states))), step)
        queries = probe("queries", queries, step)
        beam = len(queries) // len(source.keys)
        shares_keys = beam > 1 and self.score.timeless and self.weighting.timeless and probe.hook is None
        if shares_keys:
            queries = queries.squeeze(2).unflatten(0, (-1, beam)).transpose(1, 2)
        elif beam > 1:
            source = map_tree(lambda tensor: tensor.repeat_interleave(beam, dim=0), source)

        if self.score.bilinear and self.weighting.softmax and not need_weights and not probe.wants("scores", "weights"):
            heads, weights = _fused_attention(queries, source), None
        else:
            lookup = Lookup(queries, source.keys, source.mask, step)
            score_state, weighting_state = state or (None, None)
            logits, next_score_state = self.score(lookup, score_state)
            if probe.wants("scores"):
                logits = probe("scores", logits, step, self._operands(lookup, source, score_state))
            weights, weighting_state = self.weighting(logits, lookup, weighting_state)
            weights = probe("weights", weights, step)
            heads, state = weights @ source.values, (next_score_state, weighting_state)
        heads = probe("heads", heads, step)

        if shares_keys and weights is not None:
            weights = weights.transpose(1, 2).flatten(0, 1).unsqueeze(2)
        return Attended(self.output(heads.transpose(1, 2).reshape(*states.shape[:2], -1)), weights, state)

    def _operands(self, lookup: Lookup, source: Source, state: Tree) -> Operands:
        def rescore(queries: Tensor, keys: Tensor) -> Tensor:
            return self.score(lookup._replace(queries=queries, keys=keys), state)[0]

        other = None if self.score.bilinear else rescore
        return Operands(lookup.queries, *source, softmax=self.weighting.softmax, rescore=other)

    def _split(self, states: Float[Tensor, "batch time width"]) -> Float[Tensor, "batch head time head_width"]:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def _fused_attention(queries: Tensor, source: Source) -> Tensor:
    keys, values, mask = source
    if not (queries.is_cpu and torch.is_autocast_enabled("cpu")):
        return F.scaled_dot_product_attention(queries, keys, values, mask, scale=1.0)
    # The CPU kernel's backward pass is nine times slower in bfloat16 than in float32.
    with torch.autocast("cpu", enabled=False):
        heads = F.scaled_dot_product_attention(queries.float(), keys.float(), values.float(), mask, scale=1.0)
    return heads.to(values.dtype)


def _check_widths(config: AttentionConfig, query_width: int, key_width: int) -> None:
    for width in (query_width, key_width):
        if width % config.heads:
            raise SeqlensError(
                f"{config.heads} attention heads cannot share a width of {width} equally. "
                f"Choose a number of heads that divides {width}."
            )
    if config.score.needs_equal_widths and query_width != key_width:
        raise SeqlensError(
            f"The {config.score.kind} score needs queries and keys of one width, but they have {query_width} and "
            f"{key_width}. Set model.attention.projections=true or model.attention.score=multiplicative."
        )
