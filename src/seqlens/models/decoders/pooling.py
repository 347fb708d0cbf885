"""The decoder of a classifier, which reads no tokens and pools the source into one vector."""

from typing import ClassVar, Literal, final

from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import POOLS, Decoder, DecoderConfig, DecoderOutput, StackSpec, average_heads
from seqlens.nn.attention import AttentionConfig, build_attention
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear
from seqlens.nn.outputs.base import repeat_for_rows


class PoolingDecoderConfig(DecoderConfig):
    """The output layer gets one vector for the whole source. For `model.output=label`."""

    kind: str = "pooling"
    reads_tokens: ClassVar[bool] = False
    over: Literal["summary", "mean", "max", "attention"] = "summary"
    """The encoder's own summary, the mean or the maximum of its states, or the summary plus what it attends to."""
    feed_forward: PositiveInt | None = None
    """Width of a residual ReLU layer before the output. Without one, a label is linear in the pooled vector."""

    @property
    def has_attention(self) -> bool:
        return self.over == "attention"

    @property
    def reads_summary(self) -> bool:
        return self.over in ("summary", "attention")

    def describe(self) -> str:
        if self.has_attention:
            return "of the attended summary"
        return f"of the {self.over}"

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return PoolingDecoder(self, spec, attention, memory_width)


@final
class PoolingDecoder(Decoder):
    """A decoder whose output, at every step, is the pooled source. With attention, that is also the query."""

    def __init__(
        self, config: PoolingDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory_width: int
    ) -> None:
        super().__init__()
        self.width = memory_width
        self.pool = POOLS.get(config.over)
        self.attention = build_attention(attention, self.width, self.width) if config.has_attention else None
        self.layer: nn.Module | None = None  # the feed-forward layer
        if config.feed_forward:
            inner_width = config.feed_forward
            self.layer = nn.Sequential(Linear(self.width, inner_width), nn.ReLU(), Linear(inner_width, self.width))
        self.dropout = Dropout(spec.dropout)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        key_values = None
        if self.attention is not None:
            key_values = self.attention.key_values(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        pooled = memory.summary if self.pool is None else self.pool(memory.states, memory.mask)
        return (key_values, pooled), None

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> DecoderOutput:
        key_values, pooled = context
        rows, time, _ = inputs.shape
        hidden = repeat_for_rows(pooled, rows)[:, None].repeat(1, time, 1)
        hidden = hooks("states", hidden, step)

        weights = None
        if self.attention is not None:
            attended, weights, state = self.attention(
                hidden, key_values, hooks.at("cross"), state, step, need_attention
            )
            hidden = hidden + attended
        if self.layer is not None:
            hidden = hidden + self.layer(hidden)
        return DecoderOutput(self.dropout(hidden), average_heads(weights, need_attention), state)
