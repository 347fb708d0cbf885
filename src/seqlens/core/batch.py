"""Examples as tensors: a `Batch` before the encoder, and a `Memory` after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.core.constants import PAD, START


def pad(sequences: Sequence[Sequence[int]]) -> Int[Tensor, "batch time"]:
    """Stack sequences of token ids, padding the shorter ones at their ends."""
    longest = max(map(len, sequences))
    rows = [[*ids] + [PAD] * (longest - len(ids)) for ids in sequences]
    return torch.from_numpy(np.array(rows, dtype=np.int64))


class LocalVocabulary(NamedTuple):
    """The subset of the target vocabulary over which a sampled softmax is normalised. It has the batch's targets."""

    tokens: Int[Tensor, " size"]  # ids in rising order
    log_probs: Float[Tensor, " size"]  # the log-probability that each token is in such a subset


@dataclass(frozen=True)
class Batch:
    """The input of a network: named source fields and a target, padded on the right.

    Every text ends with the end token. Where an example has two sources, the start token stands between them.

    Attributes:
        sources: Batch-first tensors by name. The field `source` is always there and holds token ids as
            [batch, source]. Other fields hold what only some networks read, such as pixels or spellings.
        target: The ids of the target tokens. It is None in a search.
        real_targets: The indices into the flattened target that are not padding. They are found on the host,
            because finding them on a GPU would make the host wait.
        vocabulary: The tokens for a sampled softmax, if the network has one.
    """

    sources: dict[str, Tensor]
    target: Int[Tensor, "batch target"] | None = None
    real_targets: Int[Tensor, " tokens"] | None = None
    vocabulary: LocalVocabulary | None = None

    @staticmethod
    def of(source: Int[Tensor, "batch source"], target: Int[Tensor, "batch target"] | None = None) -> "Batch":
        """Make a batch from padded token ids."""
        if target is None:
            return Batch({"source": source})
        real_targets = (target.flatten() != PAD).nonzero()[:, 0]
        return Batch({"source": source}, target, real_targets)

    @property
    def source_mask(self) -> Bool[Tensor, "batch source"]:
        """The mask that is true where the source is not padding."""
        return self.sources["source"] != PAD

    @property
    def decoder_inputs(self) -> Int[Tensor, "batch target"]:
        """The decoder's inputs under teacher forcing: the start token, then the target without its last token."""
        assert self.target is not None
        starts = torch.full_like(self.target[:, :1], START)
        return torch.cat([starts, self.target[:, :-1]], dim=1)

    def to(self, device: torch.device) -> "Batch":
        """Return a batch with all tensors on `device`."""

        def move(tensor: Tensor) -> Tensor:
            if device.type == "cuda":
                # Only a copy from pinned memory leaves the host free to run ahead.
                return tensor.pin_memory().to(device, non_blocking=True)
            return tensor.to(device)

        def move_optional(tensor: Tensor | None) -> Tensor | None:
            return None if tensor is None else move(tensor)

        sources = {name: move(field) for name, field in self.sources.items()}
        vocabulary = None
        if self.vocabulary is not None:
            vocabulary = LocalVocabulary(move(self.vocabulary.tokens), move(self.vocabulary.log_probs))
        return Batch(sources, move_optional(self.target), move_optional(self.real_targets), vocabulary)


class Memory(NamedTuple):
    """The output of an encoder. The decoder sees only this, so it does not know what kind of input was encoded."""

    states: Float[Tensor, "batch source width"]
    mask: Bool[Tensor, "batch source"]  # true for the states that may be attended to
    summary: Float[Tensor, "batch width"]  # one vector for the whole source
    last: list[Any] | None = None  # the last state of each recurrent layer, for a decoder that starts from it
    encoder_attention: Float[Tensor, "batch look place"] | None = None  # attention inside the encoder, for the report
    code: Float[Tensor, "batch code"] | None = None  # the bottleneck's vector, or its mean if the vector is random
    log_variance: Float[Tensor, "batch code"] | None = None  # of a random code
