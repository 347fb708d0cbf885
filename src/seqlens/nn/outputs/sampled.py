"""The importance-sampled softmax, with candidate lists for the search (Jean et al. 2015, section 3)."""

from collections.abc import Iterable
from typing import final

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch
from seqlens.core.constants import END, SPECIAL_LABELS
from seqlens.nn.linear import in_full_precision, linear
from seqlens.nn.outputs.base import (
    LargeVocabularyConfig,
    Loss,
    Output,
    OutputDims,
    Readout,
    by_example,
    count_targets,
    for_each_row,
)
from seqlens.nn.outputs.softmax import cross_entropy

_MEETINGS_AT_MOST = 30_000_000
_UNSEEN_COUNT = 0.01


def likely_translations(
    batches: Iterable[Batch], source_size: int, count: int, first_target: int
) -> Int[Tensor, "source_size count"]:
    """The best targets from `first_target` on by Dice's coefficient, 2 n(s, t) / (n(s) + n(t)), padded with zeros."""
    sources, targets, meetings, room = [], [], [], _MEETINGS_AT_MOST
    for batch in batches:
        assert batch.target is not None
        source, target = _distinct(batch.sources["source"], END + 1), _distinct(batch.target, first_target)
        rows, places = target.nonzero()
        sources.append(source[source > 0])
        targets.append(target[rows, places])
        meetings.append((source[rows] << 32 | targets[-1][:, None])[source[rows] > 0])
        if (room := room - len(meetings[-1])) < 0:
            break
    pairs, together = np.unique(np.concatenate(meetings), return_counts=True)
    source, target = pairs >> 32, pairs & 0xFFFFFFFF
    apart = np.bincount(np.concatenate(sources))[source] + np.bincount(np.concatenate(targets))[target]
    target = target[np.lexsort((-together / apart, source))]
    ranks = np.arange(len(source)) - np.searchsorted(source, source)
    table = np.zeros((source_size, count), dtype=np.int32)
    table[source[ranks < count], ranks[ranks < count]] = target[ranks < count]
    return torch.from_numpy(table)


def _distinct(tokens: Tensor, first: int) -> np.ndarray:
    """Each row's tokens from `first` on, once each, with zeros for the rest."""
    ordered = np.sort(tokens.numpy(), axis=1)
    return np.where((np.diff(ordered, axis=1, prepend=0) > 0) & (ordered >= first), ordered, 0)


class SampledConfig(LargeVocabularyConfig):
    """A softmax over the tokens of one partition of the corpus at a time (Jean et al. 2015). Scoring is exact."""

    kind: str = "sampled"
    local: PositiveInt = 4000
    """τ: a partition grows until its targets hold this many distinct tokens."""
    correct: bool = True
    """Weigh a token by the share of partitions that hold it. The paper does not, which overrates rare tokens."""
    candidates: int = Field(15_000, gt=len(SPECIAL_LABELS))
    """K: a search chooses among this many of the commonest tokens, and the likely translations of its source."""
    translations: NonNegativeInt = 10
    """K′: likely translations of each source token."""

    @property
    def local_vocabulary(self) -> int:
        return self.local

    def build(self, table: nn.Embedding, around: OutputDims) -> Output:
        return Sampled(self, table, around.source_size)


@final
class Sampled(Output):
    """p = softmax(E h + b). Training takes the softmax of E h + b − log Q over a local vocabulary (equations 9 to 11).

    Q is the chance that a token is in that vocabulary.
    """

    dictionary: Tensor

    def __init__(self, config: SampledConfig, table: nn.Embedding, source_size: int) -> None:
        super().__init__()
        self.config, self.table = config, table
        self.bias = nn.Parameter(torch.zeros(table.num_embeddings))
        self.restricts = table.num_embeddings > config.candidates
        self.register_buffer("dictionary", torch.zeros(source_size, config.translations * self.restricts).int())

    def fit_to_data(self, batches: Iterable[Batch]) -> None:
        """A rare token is seldom in a local vocabulary, so its bias starts where it belongs: at its frequency."""
        batches = list(batches)
        counts = count_targets(batches, len(self.bias)).clamp(min=_UNSEEN_COUNT)
        self.bias.data.copy_((counts / counts.mean()).log())
        if self.dictionary.numel():
            self.dictionary.copy_(
                likely_translations(batches, len(self.dictionary), self.config.translations, self.config.candidates)
            )

    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        return in_full_precision(linear(readout.states, self.table.weight, self.bias)).log_softmax(dim=2)

    def search_log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        if not self.restricts:
            return self.log_probs(readout)
        states, common = readout.states, slice(self.config.candidates)
        own = self.dictionary[readout.source].flatten(1).long()
        own_logits = by_example(states, len(own)) @ self.table(own).mT + self.bias[own][:, None]
        logits = states.new_full((*states.shape[:2], len(self.bias)), -torch.inf)
        places = for_each_row(own, len(states))[:, None].expand(-1, states.shape[1], -1)
        logits.scatter_(2, places, own_logits.view(places.shape))
        logits[..., common] = F.linear(states, self.table.weight[common], self.bias[common])
        return logits.log_softmax(dim=2)

    def loss(self, readout: Readout, batch: Batch, label_smoothing: float) -> Loss:
        """`nll` is then that within the local vocabulary."""
        assert batch.target is not None and batch.real_targets is not None
        if batch.vocabulary is None:
            return super().loss(readout, batch, label_smoothing)
        tokens, log_probs = batch.vocabulary
        states = readout.states.flatten(0, 1).index_select(0, batch.real_targets)
        targets = torch.searchsorted(tokens, batch.target.flatten()[batch.real_targets])
        bias = self.bias.index_select(0, tokens) - self.config.correct * log_probs
        return cross_entropy(states, self.table(tokens), bias, targets, label_smoothing)
