"""The output layer of a classifier, whose target is one label followed by the end token."""

from typing import Self, final

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.constants import END, SPECIAL_LABELS, START
from seqlens.nn.linear import in_full_precision, linear
from seqlens.nn.outputs.base import Output, OutputConfig, OutputDims, Readout
from seqlens.nn.vocabulary_growth import Growth, inherit_rows

_NEVER = -30.0  # finite, so that a label which training never showed leaves a score that can be printed


@final
class Label(Output):
    """Gives p = softmax(E h + b) over the labels at the first step, and the end token for certain after that."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.table = table
        self.bias = nn.Parameter(torch.zeros(table.num_embeddings - len(SPECIAL_LABELS)))

    def inherit(self, base: Self, source: Growth, target: Growth) -> None:
        inherit_rows(self.table.weight, base.table.weight, target)
        self.bias.data[target.new_ids[len(SPECIAL_LABELS) :] - len(SPECIAL_LABELS)] = base.bias.data

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        return self._log_probs(readout, _NEVER)

    def search_log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        return self._log_probs(readout, -torch.inf)

    def _log_probs(self, readout: Readout, never: float) -> Tensor:
        assert readout.tokens is not None
        special_count = len(SPECIAL_LABELS)
        logits = in_full_precision(linear(readout.states, self.table.weight[special_count:], self.bias))
        first_step = F.pad(logits.log_softmax(dim=2), (special_count, 0), value=never)
        token_ids = torch.arange(first_step.shape[2], device=first_step.device)
        later_steps = torch.where(token_ids == END, 0.0, never)
        return torch.where(readout.tokens[..., None] == START, first_step, later_steps)


class LabelConfig(OutputConfig):
    """A softmax over labels. The target is one token, as with `tokens.target=labels`."""

    kind: str = "label"

    def build(self, table: nn.Embedding, dims: OutputDims) -> Output:
        return Label(table)
