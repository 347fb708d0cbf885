"""Examples as tensors, before and after the encoder."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from seqlens.core.constants import PAD, START


class LocalVocabulary(NamedTuple):
    """Some of the target tokens, a batch's own among them."""

    tokens: Int[Tensor, " size"]  # rising
    log_probs: Float[Tensor, " size"]  # that each is in such a vocabulary


@dataclass(frozen=True)
class Batch:
    """Named source fields and a target, padded on the right. Every text ends with the end token.

    The field `source` holds token ids. Where there are two sources, the start token stands between them.
    """

    sources: dict[str, Tensor]
    target: Int[Tensor, "batch target"] | None = None
    # Where the flattened target is not padding. Found on the host, since a GPU would have to be waited for.
    real_targets: Int[Tensor, " tokens"] | None = None
    vocabulary: LocalVocabulary | None = None  # for a sampled softmax

    @staticmethod
    def of(source: Int[Tensor, "batch source"], target: Int[Tensor, "batch target"] | None = None) -> "Batch":
        real_targets = None if target is None else (target.flatten() != PAD).nonzero()[:, 0]
        return Batch({"source": source}, target, real_targets)

    @property
    def source_mask(self) -> Bool[Tensor, "batch source"]:
        return self.sources["source"] != PAD

    @property
    def decoder_inputs(self) -> Int[Tensor, "batch target"]:
        """The target moved one step to the right, after the start token."""
        assert self.target is not None
        return torch.cat([torch.full_like(self.target[:, :1], START), self.target[:, :-1]], dim=1)

    def to(self, device: torch.device) -> "Batch":
        def move(tensor: Tensor) -> Tensor:
            # Only a copy from pinned memory leaves the host free to run ahead.
            return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)

        return Batch(
            {name: move(field) for name, field in self.sources.items()},
            None if self.target is None else move(self.target),
            None if self.real_targets is None else move(self.real_targets),
            None if self.vocabulary is None else LocalVocabulary(*map(move, self.vocabulary)),
        )


class Memory(NamedTuple):
    """What an encoder made of its input. Nothing later knows what kind of input that was."""

    states: Float[Tensor, "batch source width"]
    mask: Bool[Tensor, "batch source"]
    summary: Float[Tensor, "batch width"]
    last: list[Any] | None = None  # the last state of each recurrent layer, for a decoder that goes on from there
    encoder_attention: Float[Tensor, "batch look place"] | None = None  # the encoder's own attention, for a report
    code: Float[Tensor, "batch code"] | None = None  # what passed a bottleneck; of a random code, its mean
    log_variance: Float[Tensor, "batch code"] | None = None
