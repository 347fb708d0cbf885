"""An output layer that edits the source from left to right (Makarov and Clematide 2018), summed over all edits."""

import math
from typing import ClassVar, NamedTuple, Self, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.constants import END, START
from seqlens.core.hooks import Hooks, Operands
from seqlens.core.steppable import Tree
from seqlens.nn.attention.monotonic_scan import LOG_ZERO, at_first_position, next_stop, scan_log_probs
from seqlens.nn.linear import Linear, in_compute_type, in_full_precision
from seqlens.nn.outputs.base import MIN_PROBABILITY, Output, OutputConfig, OutputDims, Readout, repeat_for_rows
from seqlens.nn.outputs.copying import add_copies
from seqlens.nn.outputs.matches import GAP_KINDS, Matches, follow_matches
from seqlens.nn.vocabulary_growth import Growth, inherit_rows

_INSERT, _SUBSTITUTE, _COPY = range(3)


class EditsConfig(OutputConfig):
    """A pointer moves through the source, and deletes, substitutes, inserts or copies (Makarov and Clematide 2018)."""

    kind: str = "edits"
    reads_memory: ClassVar[bool] = True
    follows_source: ClassVar[bool] = True
    copy_action: bool = True
    """Whether copying is an edit. Turn it off where the two sides have different symbols, as in pronunciation."""
    width: PositiveInt = 128
    """Width of the layer that chooses the edit at each position."""
    x_first: bool = False
    x_gaps: bool = True
    x_stop: str = "shaw"
    x_bag: bool = True
    x_copy_bias: float = 0.0
    x_separate: bool = False
    x_substitute: bool = True
    x_drop: float = 0.0
    x_act: str = "relu"
    x_state: float = 1.0

    @property
    def copies(self) -> bool:  # type: ignore[override]
        return self.copy_action

    def build(self, table: nn.Embedding, dims: OutputDims) -> Output:
        return Edits(self, table.num_embeddings, table.embedding_dim, dims)


def _mix(w, t):
    with torch.autocast("cpu", enabled=False):
        return (w[:, :, None] @ t)[:, :, 0]


class _Context(NamedTuple):
    keys: Float[Tensor, "batch source width"]
    hidden: Float[Tensor, "batch source width"]


class _Choices(NamedTuple):
    """The probabilities of what is done at each step, given that the pointer stops at a position."""

    actions: Float[Tensor, "rows target source 3"]
    tokens: Float[Tensor, "rows target source vocabulary"]  # of the token that is inserted or substituted


class _State(NamedTuple):
    """The last step, whose token is not yet known."""

    log_stops: Float[Tensor, "rows source"]
    actions: Float[Tensor, "rows 1 source 3"]
    tokens: Float[Tensor, "rows 1 source vocabulary"]
    matches: Matches | None


@final
class Edits(Output):
    def __init__(self, config: EditsConfig, size: int, state_width: int, dims: OutputDims) -> None:
        super().__init__()
        self.config = config
        self.size = size
        self.first_feature = dims.source_size - dims.feature_count
        self.source_size = dims.source_size
        width = config.width
        self.from_memory = Linear(dims.memory_width, 2 * width)
        self.from_state = Linear(state_width, 2 * width, bias=False)
        self.features = None
        if dims.feature_count and config.x_bag:
            self.features = Linear(dims.feature_count, 2 * width, bias=False)
            nn.init.normal_(self.features.weight, std=0.3)
        self.gaps = None
        if config.copy_action and config.x_gaps:
            self.gaps = nn.Parameter(0.3 * torch.randn(GAP_KINDS, 3 * width))
        self.to_actions = Linear(width, 4)
        with torch.no_grad():
            self.to_actions.bias[_COPY] += config.x_copy_bias
        self.to_tokens = Linear(width, size)

    def start(self, memory: Memory) -> Tree:
        return _Context(*self.from_memory(memory.states).chunk(2, dim=2))

    def advance(self, readout: Readout, state: Tree, step: int, hooks: Hooks) -> tuple[Readout, Tree]:
        assert readout.tokens is not None
        config = self.config
        rows = len(readout.states)
        source = repeat_for_rows(readout.source, rows)
        mask = repeat_for_rows(readout.memory.mask, rows)
        is_end = mask & (mask.cumsum(dim=1) == mask.sum(dim=1, keepdim=True))
        is_feature = (source >= self.first_feature) & (source < self.source_size)
        is_text = mask & ~is_end & ((is_feature | (source == START)).cumsum(dim=1) == 0)

        from_state = self.from_state(readout.states) * config.x_state
        if self.features is not None:
            ids = torch.arange(self.first_feature, self.source_size, device=source.device)
            bag = (source[..., None] == ids).any(dim=1).to(self.features.weight.dtype)
            from_state = from_state + self.features(bag)[:, None]
        lengths = is_text.sum(dim=1, keepdim=True)
        places = torch.arange(int(lengths.max()) + 1)
        is_text = places < lengths
        is_end = places == lengths
        where = torch.where(is_text, places, lengths if config.x_first else mask.sum(dim=1, keepdim=True) - 1)
        full_source = source
        source = source.gather(1, where)
        take = lambda t: repeat_for_rows(t, rows).gather(1, where[..., None].expand(-1, -1, t.shape[2]))
        queries, state_hidden = from_state.chunk(2, dim=2)
        scale = config.width**-0.5
        queries = queries * scale
        keys = take(readout.context.keys)
        hidden = state_hidden[:, :, None] + take(readout.context.hidden)[:, None]
        scores = in_full_precision(queries @ keys.mT)
        matches = None
        if state is not None:
            n = source.shape[1]
            state = _State(state.log_stops[:, :n], state.actions[:, :, :n], state.tokens[:, :, :n], state.matches and Matches(*(m[:, :n] for m in state.matches)))
        if self.gaps is not None:
            gaps, matches = follow_matches(source, is_text, readout.tokens, None if state is None else state.matches)
            gap_hidden, gap_keys, gap_queries = in_compute_type(self.gaps).chunk(3, dim=1)
            one_hot = F.one_hot(gaps[0], GAP_KINDS) + F.one_hot(gaps[1], GAP_KINDS)
            one_hot = one_hot.to(hidden.dtype)
            hidden = hidden + one_hot @ gap_hidden
            if config.x_stop == "shaw":
                by_kind = (queries @ gap_keys.T)[:, :, None] + (keys @ gap_queries.T * scale)[:, None]
                scores = scores + (by_kind * one_hot).sum(dim=3)
        hidden = hidden.relu() if config.x_act == "relu" else hidden.tanh()
        if config.x_drop:
            hidden = F.dropout(hidden, config.x_drop, self.training)
        action_logits = in_full_precision(self.to_actions(hidden))
        if config.x_stop == "mlp":
            scores = action_logits[..., 3]
        allowed = torch.stack([torch.ones_like(is_text), is_text & config.x_substitute, is_text & config.copy_action], 2)
        actions = action_logits[..., :3].masked_fill(~allowed[:, None], LOG_ZERO).softmax(dim=3)
        logits = self.to_tokens(hidden)
        logits[..., END] += (-60.0 * ~is_end)[:, None]
        tokens = logits.softmax(dim=3, dtype=torch.float32)

        stopping, reaching = scan_log_probs(scores, is_text[:, None])
        stopping = stopping.masked_fill(is_end[:, None], 0)

        if state is not None and state.log_stops.shape[1] != source.shape[1]:
            raise SystemExit("shrunk")
        if state is None:
            before = _Choices(actions[:, :-1], tokens[:, :-1])
            written = readout.tokens[:, 1:]
        else:
            before = _Choices(torch.cat([state.actions, actions[:, :-1]], 1), torch.cat([state.tokens, tokens[:, :-1]], 1))
            written = readout.tokens
        index = written.clamp(max=self.size - 1)[..., None, None].expand(-1, -1, source.shape[1], 1)
        token_probs = before.tokens.gather(3, index)[..., 0] * (written < self.size)[..., None]
        staying = before.actions[..., _INSERT] * token_probs
        moving = before.actions[..., _SUBSTITUTE] * token_probs
        moving = moving + before.actions[..., _COPY] * (written[..., None] == source[:, None])
        log_staying = list(staying.clamp(min=MIN_PROBABILITY).log().unbind(1))
        log_moving = list(moving.clamp(min=MIN_PROBABILITY).log().masked_fill(~is_text[:, None], LOG_ZERO).unbind(1))

        all_stops = []
        log_stops = None if state is None else state.log_stops
        for step_stopping, step_reaching in zip(stopping.unbind(1), reaching.unbind(1), strict=True):
            if log_stops is None:
                log_pointer = at_first_position(step_stopping)
            else:
                moved = F.pad(log_stops + log_moving.pop(0), (1, -1), value=LOG_ZERO)
                log_pointer = torch.logaddexp(log_stops + log_staying.pop(0), moved).log_softmax(dim=1)
            log_stops = next_stop(log_pointer, step_stopping, step_reaching)
            all_stops.append(log_stops)
        weights = torch.stack(all_stops, dim=1).exp()
        next_state = _State(log_stops, actions[:, -1:], tokens[:, -1:], matches)
        attention = weights.new_zeros(*weights.shape[:2], full_source.shape[1]).scatter_add(2, where[:, None].expand_as(weights), weights)
        return readout._replace(attention=attention, extra=(actions, tokens, weights, where)), next_state

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        assert readout.attention is not None
        actions, tokens, weights, where = readout.extra
        copy_probs = torch.zeros_like(readout.attention).scatter_add(2, where[:, None].expand_as(weights), weights * actions[..., _COPY])
        write_probs = weights * (actions[..., _INSERT] + actions[..., _SUBSTITUTE])
        probs = _mix(write_probs, tokens)
        if self.config.copy_action:
            return add_copies(probs, copy_probs, readout.source)
        return probs.clamp(min=MIN_PROBABILITY).log()

    def loss(self, readout, batch, label_smoothing):
        from seqlens.nn.outputs.base import Loss
        loss = super().loss(readout, batch, 0.0)
        if label_smoothing:
            actions, tokens, weights, _ = readout.extra
            w = (weights * (batch.target != 0)[..., None]).detach()
            write = w * (1 - actions[..., _COPY].detach())
            ok = tokens > 0
            mean = (tokens.clamp(min=MIN_PROBABILITY).log() * ok).sum(3) / ok.sum(3)
            oka = actions > 0
            meana = (actions.clamp(min=MIN_PROBABILITY).log() * oka).sum(3) / oka.sum(3)
            loss.terms["cross_entropy"] = (1 - label_smoothing) * loss.terms["cross_entropy"] - label_smoothing * (
                (write * mean).sum() + (w * meana).sum() * self.config.copy_action)
        return loss
