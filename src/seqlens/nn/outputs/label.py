"""One token, and then surely the end."""

from typing import final

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.constants import END, SPECIAL_LABELS, START
from seqlens.nn.linear import in_full_precision, linear
from seqlens.nn.outputs.base import Output, OutputConfig, OutputDims, Readout

_NEVER = -30.0  # finite, so that a label which training never showed leaves a score that can be printed


@final
class Label(Output):
    """p = softmax(E h + b) over the labels at the first step."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.table = table
        self.bias = nn.Parameter(torch.zeros(table.num_embeddings - len(SPECIAL_LABELS)))

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        return self._log_probs(readout, _NEVER)

    def search_log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        return self._log_probs(readout, -torch.inf)

    def _log_probs(self, readout: Readout, never: float) -> Tensor:
        assert readout.tokens is not None
        logits = in_full_precision(linear(readout.states, self.table.weight[len(SPECIAL_LABELS) :], self.bias))
        first = F.pad(logits.log_softmax(dim=2), (len(SPECIAL_LABELS), 0), value=never)
        later = torch.where(torch.arange(first.shape[2], device=first.device) == END, 0.0, never)
        return torch.where(readout.tokens[..., None] == START, first, later)


class LabelConfig(OutputConfig):
    """A softmax over labels. The target is one token, as with `tokens.target=labels`."""

    kind: str = "label"

    def build(self, table: nn.Embedding, around: OutputDims) -> Output:
        return Label(table)
