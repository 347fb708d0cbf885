"""A decoder that has one thing to say, such as a label."""

from typing import ClassVar, Literal, final

from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.hooks import Hooks
from seqlens.core.steppable import Tree
from seqlens.models.base import POOLS, Decoded, Decoder, DecoderConfig, StackSpec
from seqlens.nn.attention import AttentionConfig, build_attention
from seqlens.nn.dropout import Dropout
from seqlens.nn.linear import Linear
from seqlens.nn.outputs.base import for_each_row


class PoolingDecoderConfig(DecoderConfig):
    """Gives the output layer one vector for the whole source. For `model.output=label`."""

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
        return f"of the {'attended summary' if self.has_attention else self.over}"

    def build(self, spec: StackSpec, attention: AttentionConfig, memory_width: int) -> Decoder:
        return PoolingDecoder(self, spec, attention, memory_width)


@final
class PoolingDecoder(Decoder):
    def __init__(self, config: PoolingDecoderConfig, spec: StackSpec, attention: AttentionConfig, memory: int) -> None:
        super().__init__()
        self.width, self.pool = memory, POOLS.get(config.over)
        self.attention = build_attention(attention, memory, memory) if config.has_attention else None
        inner = config.feed_forward
        self.layer = nn.Sequential(Linear(memory, inner), nn.ReLU(), Linear(inner, memory)) if inner else None
        self.dropout = Dropout(spec.dropout)

    def start(self, memory: Memory, hooks: Hooks) -> tuple[Tree, Tree]:
        source = self.attention and self.attention.read(memory.states, memory.mask[:, None, None], hooks.at("cross"))
        return (source, self.pool(memory.states, memory.mask) if self.pool else memory.summary), None

    def forward(
        self,
        inputs: Float[Tensor, "rows time width"],
        context: Tree,
        state: Tree,
        step: int,
        hooks: Hooks,
        need_attention: bool,
    ) -> Decoded:
        source, pooled = context
        hidden = hooks("states", for_each_row(pooled, len(inputs))[:, None].repeat(1, inputs.shape[1], 1), step)
        if self.attention is None:
            return Decoded(self._output(hidden), None, None)
        found, weights, state = self.attention(hidden, source, hooks.at("cross"), state, step, need_attention)
        return Decoded(self._output(hidden + found), weights.mean(dim=1) if need_attention else None, state)

    def _output(self, pooled: Float[Tensor, "rows time width"]) -> Float[Tensor, "rows time width"]:
        return self.dropout(pooled if self.layer is None else pooled + self.layer(pooled))
