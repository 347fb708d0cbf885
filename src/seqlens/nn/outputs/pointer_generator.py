"""The pointer-generator (See, Liu and Manning 2017, section 2.2). Its coverage is `nn.attention.coverage`."""

from typing import ClassVar, final

from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.batch import Memory
from seqlens.core.constants import UNKNOWN
from seqlens.core.steppable import Tree
from seqlens.nn.linear import Linear, in_full_precision
from seqlens.nn.outputs.base import Output, OutputDims, Readout, for_each_row
from seqlens.nn.outputs.copying import Copying, CopyingConfig


@final
class PointerGenerator(Copying):
    """p(w) = g softmax(E s + b)[w] + (1 − g) Σ αᵢ over the positions of w, with g = σ(u · context + v · s + w · input).

    These are equations 8 and 9. Where the weights α sum to less than one, generating gets the rest.
    """

    def __init__(self, config: CopyingConfig, table: nn.Embedding, around: OutputDims) -> None:
        super().__init__(config, table)
        self.from_context = Linear(around.memory_width, 1, bias=False)
        self.from_state = Linear(table.embedding_dim, 1)
        self.from_input = Linear(table.embedding_dim, 1, bias=False)

    def start(self, memory: Memory) -> Tree:
        return self.from_context(memory.states)

    def modes(self, readout: Readout) -> tuple[Float[Tensor, "rows target size"], Float[Tensor, "rows target source"]]:
        assert readout.attention is not None and readout.tokens is not None
        weights = in_full_precision(readout.attention)
        weights = weights / weights.sum(dim=2, keepdim=True).clamp(min=1)
        inputs = self.table(readout.tokens.where(readout.tokens < self.size, UNKNOWN))
        gate = weights @ for_each_row(readout.context, len(weights)) + self.from_state(readout.states)
        copied = in_full_precision(-gate - self.from_input(inputs)).sigmoid() * weights
        return (1 - copied.sum(dim=2, keepdim=True)) * self.generation_logits(readout).softmax(dim=2), copied


class PointerGeneratorConfig(CopyingConfig):
    """A gate mixes the softmax with the attention, which points at the token to copy (See et al. 2017)."""

    kind: str = "pointer-generator"
    needs_attention: ClassVar[bool] = True

    def build(self, table: nn.Embedding, around: OutputDims) -> Output:
        return PointerGenerator(self, table, around)
