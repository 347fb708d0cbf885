"""What every output layer does. A new one needs only `log_probs`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.constants import PAD
from seqlens.core.hooks import Hooks
from seqlens.core.registry import Part
from seqlens.core.steppable import Tree

LEAST_PROBABILITY = 1e-30


class Readout(NamedTuple):
    """All that an output layer may use. In a beam, each example has several neighbouring rows."""

    states: Float[Tensor, "rows target width"]
    attention: Float[Tensor, "rows target source"] | None
    memory: Memory
    source: Int[Tensor, "batch source"]
    tokens: Int[Tensor, "rows target"] | None = None  # that the decoder read
    context: Tree = None  # from `Output.start`
    own: Tree = None  # from `Output.read`


class Loss(NamedTuple):
    """Sums over the batch. The trainer adds up `terms` and logs each; `nll` is for the log alone."""

    terms: dict[str, Tensor]
    nll: Float[Tensor, ""]


class Output(nn.Module, ABC):
    def fit_to_data(self, batches: Iterable[Batch]) -> None:
        """Fill buffers from the training pairs, once, before the first step."""

    def for_training(self, batch: Batch) -> Batch:
        return batch

    def start(self, memory: Memory) -> Tree:
        """Work that is done once for a source."""
        return None

    def feed(self, tokens: Int[Tensor, "rows 1"], source: Tensor, context: Tree, state: Tree) -> Tensor:
        """With `feeds_decoder`: what is added to the decoder's input for these tokens."""
        raise NotImplementedError

    def read(self, readout: Readout, state: Tree, step: int, hooks: Hooks) -> tuple[Readout, Tree]:
        """For a layer with a state of its own, which is None at first: take in the steps from `step` on."""
        return readout, None

    @abstractmethod
    def log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]: ...

    def search_log_probs(self, readout: Readout) -> Float[Tensor, "rows target vocabulary"]:
        """A search may make do with fewer tokens."""
        return self.log_probs(readout)

    def target_log_probs(self, readout: Readout, target: Int[Tensor, "rows target"]) -> Float[Tensor, "rows target"]:
        return self.log_probs(readout).gather(2, target[..., None])[..., 0]

    def loss(self, readout: Readout, batch: Batch, label_smoothing: float) -> Loss:
        """Labels are smoothed over the tokens that have any probability."""
        assert batch.target is not None
        log_probs, real = self.log_probs(readout), batch.target != PAD
        nll = -(log_probs.gather(2, batch.target[..., None])[..., 0] * real).sum()
        loss = (1 - label_smoothing) * nll
        if label_smoothing:
            possible = log_probs.isfinite()
            loss = loss - label_smoothing * (log_probs.where(possible, 0).sum(2) / possible.sum(2) * real).sum()
        return Loss({"cross_entropy": loss}, nll.detach())


@dataclass(frozen=True)
class OutputDims:
    """What an output layer may need to know of its network."""

    source_size: int
    memory_width: int
    input_width: int  # of the decoder


class OutputConfig(Part, ABC):
    needs_attention: ClassVar[bool] = False
    reads_memory: ClassVar[bool] = False  # the encoder's states, or the source's tokens
    feeds_decoder: ClassVar[bool] = False  # training then goes one step at a time
    copies: ClassVar[bool] = False  # both sides share one vocabulary, and unknown source tokens get ids beyond it

    @property
    def local_vocabulary(self) -> int | None:
        """If training batches should come with a `LocalVocabulary`: its size."""
        return None

    @abstractmethod
    def build(self, table: nn.Embedding, around: OutputDims) -> Output:
        """`table` has a row for each target token. It is the decoder's own where the embeddings are tied."""


class LargeVocabularyConfig(OutputConfig):
    sparse: bool = True
    """A step updates only the rows of the token tables that it used, and `training.average` leaves those tables out."""


def by_example(rows: Tensor, examples: int) -> Tensor:
    """[rows, time, ...] as [examples, all their hypotheses' steps, ...]."""
    return rows.reshape(examples, -1, *rows.shape[2:])


def for_each_row(examples: Tensor, rows: int) -> Tensor:
    return examples if len(examples) == rows else examples.repeat_interleave(rows // len(examples), dim=0)


def count_targets(batches: Iterable[Batch], size: int) -> Float[Tensor, " size"]:
    counts = torch.zeros(size, dtype=torch.float64)
    for batch in batches:
        assert batch.target is not None
        tokens = batch.target[batch.target != PAD]
        counts.index_add_(0, tokens, counts.new_ones(len(tokens)))
    return counts
