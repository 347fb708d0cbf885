"""Multi-head attention with any score and any weighting (Vaswani et al. 2017)."""

from typing import NamedTuple, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor, nn

from seqlens.core.errors import SeqlensError
from seqlens.core.hooks import Hooks, Operands
from seqlens.core.steppable import Tree, map_tree
from seqlens.nn.attention.base import AttentionInputs
from seqlens.nn.attention.config import AttentionConfig
from seqlens.nn.attention.coverage import Coverage
from seqlens.nn.linear import Linear
from seqlens.nn.positions import Positions


class KeyValues(NamedTuple):
    """What queries look at, prepared once."""

    keys: Float[Tensor, "batch head key width"]
    values: Float[Tensor, "batch head key value_width"]
    mask: Bool[Tensor, "#batch 1 #query key"]


class Attended(NamedTuple):
    context: Float[Tensor, "batch query width"]
    weights: Float[Tensor, "batch head query key"] | None
    state: Tree


class _State(NamedTuple):
    score: Tree = None
    weighting: Tree = None
    covered: Tree = None


@final
class Attention(nn.Module):
    """contextᵢ = Σⱼ weighting(score(qᵢ, k))ⱼ vⱼ for each head."""

    def __init__(
        self, config: AttentionConfig, query_width: int, key_width: int, positions: Positions | None = None
    ) -> None:
        super().__init__()
        assert config.hops == 1, "use build_attention"
        self.heads = config.heads
        self.width = query_width if config.projections else key_width
        _check_widths(config, query_width, self.width)

        def projection(inputs: int) -> nn.Module:
            return Linear(inputs, query_width, bias=False) if config.projections else nn.Identity()

        self.query = projection(query_width)
        self.output = projection(query_width) if config.output_map else nn.Identity()
        self.key, self.value = projection(key_width), projection(key_width)
        self.score = config.score.build(self.heads, query_width // self.heads, self.width // self.heads)
        with torch.no_grad():  # a score may prepare queries and keys of any width
            queries = self.score.prepare_queries(self._split(torch.zeros(1, 1, query_width)))
            keys = self.score.prepare_keys(self._split(torch.zeros(1, 1, self.width)), torch.ones(1, 1, 1, 1) > 0)
        self.weighting = config.weighting.build(self.heads, queries.shape[-1])
        self.score.normalized = self.weighting.has_gain
        covering = self.heads, keys.shape[-1], config.coverage_loss, config.coverage_from
        self.coverage = Coverage(*covering) if config.coverage else None
        self.gate = Linear(query_width, 1) if config.gate else None
        self.positions = positions or Positions()

    def read(
        self,
        states: Float[Tensor, "batch key width"],
        mask: Bool[Tensor, "#batch 1 #query seen"],
        hooks: Hooks,
        step: int = 0,
    ) -> KeyValues:
        keys = self.positions.mark_heads(self.score.prepare_keys(self._split(self.key(states)), mask), step)
        return KeyValues(hooks("keys", keys, step), hooks("values", self._split(self.value(states)), step), mask)

    def forward(
        self,
        states: Float[Tensor, "batch query width"],
        source: KeyValues,
        hooks: Hooks,
        state: Tree = None,
        step: int = 0,
        need_weights: bool = False,
    ) -> Attended:
        """`states` may have several rows for each row of `source`: the hypotheses of a beam, one step each."""
        queries = self.positions.mark_heads(self.score.prepare_queries(self._split(self.query(states))), step)
        queries = hooks("queries", queries, step)
        beam = len(queries) // len(source.keys)
        unobserved = hooks.hook is None and self.coverage is None
        seeks = self.weighting.seeks and self.score.pointwise and unobserved and queries.shape[2] == 1
        shares_keys = beam > 1 and self.score.stateless and self.weighting.stateless and unobserved
        if shares_keys:
            queries = queries.squeeze(2).unflatten(0, (-1, beam)).transpose(1, 2)
        elif beam > 1 and not seeks:
            source = map_tree(lambda tensor: tensor.repeat_interleave(beam, dim=0), source)

        fusable = self.score.bilinear and self.weighting.softmax and self.coverage is None
        if fusable and not need_weights and not hooks.wants("scores", "weights"):
            heads, weights = _fused_attention(queries, source), None
        elif seeks:
            heads, weights, state = self._seek(queries, source, state or _State(), step)
        else:
            weigh = self._weigh if self.coverage is None else self._weigh_in_turn
            weights, state = weigh(queries, source, hooks, state or _State(), step)
            heads = weights @ source.values
        heads = hooks("heads", heads, step)

        if shares_keys and weights is not None:
            weights = weights.transpose(1, 2).flatten(0, 1).unsqueeze(2)
        context = self.output(heads.transpose(1, 2).reshape(*states.shape[:2], -1))
        return Attended(context * self.gate(states).sigmoid() if self.gate else context, weights, state)

    def _weigh(
        self, queries: Tensor, source: KeyValues, hooks: Hooks, state: _State, step: int
    ) -> tuple[Tensor, _State]:
        def score(queries: Tensor, keys: Tensor) -> tuple[Tensor, Tree]:
            keys = keys if self.coverage is None else self.coverage.mark(keys, state.covered)
            return self.score(AttentionInputs(queries, keys, source.mask, step), state.score)

        logits, score_state = score(queries, source.keys)
        if hooks.wants("scores"):
            rescore = None if self.score.bilinear and self.coverage is None else lambda *both: score(*both)[0]
            operands = Operands(queries, *source, softmax=self.weighting.softmax, rescore=rescore)
            logits = hooks("scores", logits, step, operands)
        lookup = AttentionInputs(queries, source.keys, source.mask, step)
        weights, weighting_state = self.weighting(logits, lookup, state.weighting)
        return hooks("weights", weights, step), _State(score_state, weighting_state, state.covered)

    def _weigh_in_turn(
        self, queries: Tensor, source: KeyValues, hooks: Hooks, state: _State, step: int
    ) -> tuple[Tensor, _State]:
        """With coverage, each query's weights change the next one's scores."""
        assert self.coverage is not None
        masks = source.mask.expand(-1, -1, queries.shape[2], -1).split(1, dim=2)
        covered, rows = self.coverage.so_far(state.covered, source.keys), []
        for now, (query, mask) in enumerate(zip(queries.split(1, dim=2), masks, strict=True), step):
            weights, state = self._weigh(query, source._replace(mask=mask), hooks, state._replace(covered=covered), now)
            covered = self.coverage.add(weights, covered, now)
            rows.append(weights)
        return torch.cat(rows, dim=2), state._replace(covered=covered)

    def _seek(self, queries: Tensor, source: KeyValues, state: _State, step: int) -> tuple[Tensor, Tensor, _State]:
        """One step that reads only the keys which the weighting asks for, and one value."""
        rows, heads, keys = (torch.arange(n, device=queries.device) for n in (*queries.shape[:2], source.keys.shape[2]))
        examples = rows // (len(queries) // len(source.keys))

        def pick(tensor: Tensor, positions: Tensor) -> Tensor:
            return tensor[examples[:, None, None], heads[:, None], positions]

        def logits_at(positions: Tensor) -> Tensor:
            seen = source.mask.new_ones(1, 1, 1, positions.shape[2])
            return self.score(AttentionInputs(queries, pick(source.keys, positions), seen, step), None)[0][:, :, 0]

        lengths = source.mask.sum(dim=(2, 3)).expand(len(source.keys), self.heads)[examples]
        positions, weighting_state = self.weighting.seek(logits_at, lengths, state.weighting)
        values = pick(source.values, positions.minimum(lengths - 1)[..., None]) * (positions < lengths)[..., None, None]
        return values, (positions[..., None, None] == keys).to(values.dtype), _State(None, weighting_state)

    def _split(self, states: Float[Tensor, "batch time width"]) -> Float[Tensor, "batch head time head_width"]:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def _fused_attention(queries: Tensor, source: KeyValues) -> Tensor:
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
