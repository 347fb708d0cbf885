"""What the output layers that copy have in common.

With a vocabulary of V tokens, an unknown token that first stands at source position i has the id V + i on both sides.
"""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

import torch
import torch.nn.functional as F
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn

from seqlens.core.batch import Batch
from seqlens.core.constants import END
from seqlens.nn.linear import in_full_precision, linear
from seqlens.nn.outputs.base import LEAST_PROBABILITY, Output, OutputConfig, Readout, for_each_row


class CopyingConfig(OutputConfig):
    copies: ClassVar[bool] = True
    reads_memory: ClassVar[bool] = True
    unknown_rate: float = Field(0.1, ge=0, le=1)
    """In training, the chance that a source token is made unknown, times how often targets copy that token."""


class Copying(Output):
    """p(w) = p(generate w) + Σ p(copy position i) over the positions that hold w."""

    copy_rates: Tensor

    def __init__(self, config: CopyingConfig, table: nn.Embedding) -> None:
        super().__init__()
        self.table, self.size, self.unknown_rate = table, table.num_embeddings, config.unknown_rate
        self.bias = nn.Parameter(torch.zeros(self.size))
        self.register_buffer("copy_rates", (torch.arange(self.size) > END).float())

    @abstractmethod
    def modes(self, readout: Readout) -> tuple[Float[Tensor, "rows target size"], Float[Tensor, "rows target source"]]:
        """The probabilities of generating each token and of copying each position. Together they sum to one."""

    def generation_logits(self, readout: Readout) -> Float[Tensor, "rows target size"]:
        return in_full_precision(linear(readout.states, self.table.weight, self.bias))

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        generated, copied = self.modes(readout)
        source = for_each_row(readout.source, len(copied))[:, None]
        probs = F.pad(generated, (0, source.shape[2])).scatter_add(2, source.expand_as(copied), copied)
        is_spare = source != torch.arange(self.size, probs.shape[2], device=source.device)
        return probs.clamp(min=LEAST_PROBABILITY).log().masked_fill(F.pad(is_spare, (self.size, 0)), -torch.inf)

    def fit_to_data(self, batches: Iterable[Batch]) -> None:
        seen, copied = torch.zeros(2, self.size, dtype=torch.float64)
        for batch in batches:
            assert batch.target is not None
            source = batch.sources["source"]
            is_copied, known = (source[..., None] == batch.target[:, None]).any(2), source < self.size
            seen += source[known].bincount(minlength=self.size)
            copied += source[known & is_copied].bincount(minlength=self.size)
        self.copy_rates[END + 1 :] = (copied / seen.clamp(min=1))[END + 1 :]

    def for_training(self, batch: Batch) -> Batch:
        """A model that knows every training word never learns to copy one that it does not know."""
        assert batch.target is not None
        source = batch.sources["source"]
        firsts = (source[..., None] == source[:, None]).byte().argmax(dim=2)
        probs = self.unknown_rate * self.copy_rates[source.where(source < self.size, END)]
        hidden = torch.rand_like(probs).gather(1, firsts) < probs
        is_hidden, places = ((batch.target[..., None] == source[:, None]) & hidden[:, None]).byte().max(dim=2)
        target = torch.where(is_hidden > 0, self.size + firsts.gather(1, places), batch.target)
        return replace(
            batch, sources=batch.sources | {"source": source.where(~hidden, self.size + firsts)}, target=target
        )
