"""Memory networks (Sukhbaatar et al. 2015; Weston et al. 2015)."""

from typing import ClassVar, Literal, NamedTuple, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.constants import END, PAD
from seqlens.core.hooks import Hooks
from seqlens.models.base import Encoder, EncoderConfig, StackSpec, sizes_of_first
from seqlens.nn.attention.base import masked_softmax
from seqlens.nn.auxiliary_losses import SideLoss, add_side_loss, ramp
from seqlens.nn.linear import in_full_precision

_SCALE = 0.1  # of the embeddings' entries at the start, as in the paper


class MemoryEncoderConfig(EncoderConfig):
    """The second source is a question, which looks among the first's sentences. For `tokens.source=story`."""

    kind: str = "memories"
    reads_two: ClassVar[bool] = True
    hops: PositiveInt = 3
    lookup: Literal["soft", "supervised"] = "soft"
    """`supervised` takes one sentence a hop, and learns which from the data's supporting facts (Weston et al. 2015)."""
    position_encoding: bool = True
    """Weigh a sentence's words by their places. Without it a sentence is a bag of words."""
    ages: int = Field(60, ge=0)
    """Temporal encoding: each of this many latest memories has a vector for its age. Older ones share the last."""
    empty_memories: float = Field(0.1, ge=0, le=1)
    """In training, the chance of an empty memory after each sentence, so that exact ages are not relied on."""
    linear_start: float = Field(0.15, ge=0, lt=1)
    """With `soft`: the share of the training during which the softmax is left out."""

    @property
    def needs_supports(self) -> bool:
        return self.lookup == "supervised"

    def input_width(self, width: int) -> int:
        return (self.hops + 1) * width

    def describe(self) -> str:
        return f"memory network of {self.hops} {self.lookup} hop{'s' * (self.hops > 1)}"

    def build(self, spec: StackSpec) -> Encoder:
        return MemoryEncoder(self, spec)


class _Layout(NamedTuple):
    """The question has the age 0, and the story's last sentence 1."""

    ages: Int[Tensor, "batch source"]
    is_word: Bool[Tensor, "batch source"]
    places: Int[Tensor, "batch source"]  # within the sentence, from 1
    sentences: Int[Tensor, " batch"]

    @staticmethod
    def of(tokens: Int[Tensor, "batch source"]) -> "_Layout":
        steps, firsts = torch.arange(tokens.shape[1], device=tokens.device), sizes_of_first(tokens)[:, None]
        closes = ((tokens == END) & (steps < firsts)) | (steps == firsts)
        is_word = ~closes & (tokens != END) & (tokens != PAD)
        counted = is_word.cumsum(dim=1)
        ages = closes.flip(1).cumsum(dim=1).flip(1)
        return _Layout(ages, is_word, counted - (counted * closes).cummax(dim=1).values, closes.sum(dim=1))


@final
class MemoryEncoder(Encoder):
    """p = softmaxᵢ(u · mᵢ) and u ← u + Σ pᵢ cᵢ at each hop, from u = the question. The summary is the last u.

    A sentence is Σⱼ lⱼ ⊙ A xⱼ + T(age), with lₖⱼ = (1 − j/J) − (k/d)(1 − 2j/J). Adjacent hops are tied: one's c is the
    next one's m, so a token has hops + 1 embeddings, side by side. Slot 0 holds no sentence, and lets a hop take none.
    """

    def __init__(self, config: MemoryEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.config, self.width = config, spec.width // (config.hops + 1)
        self.times = nn.Embedding(config.ages + 1, spec.width)
        nn.init.normal_(self.times.weight, std=spec.width**-0.5)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        layout = _Layout.of(batch.sources["source"])
        slot_of_age = self._slots(layout.sentences)
        slots = torch.arange(int(slot_of_age.max()) + 1, device=inputs.device)
        mask = slots <= slot_of_age.gather(1, layout.sentences[:, None])
        bags = self._bags(in_full_precision(inputs), layout, slot_of_age.gather(1, layout.ages), len(slots))
        times = self.times(slots.clamp(max=self.config.ages)) * inputs.shape[2] ** 0.5
        banks = (_SCALE * (bags * (slots > 0)[:, None] + times)).split(self.width, dim=2)
        found, encoder_attention = _SCALE * bags[:, 0, : self.width], []
        wanted = self._wanted(batch, layout, slot_of_age)
        for hop in range(self.config.hops):
            logits = (banks[hop] * found[:, None]).sum(dim=2)
            if self.config.lookup == "supervised":
                weights = self._choose(
                    logits.masked_fill(~mask, -torch.inf), None if wanted is None else wanted[:, hop]
                )
                mask = mask & ((weights == 0) | (slots == 0))
            elif ramp(self.config.linear_start, self.config.linear_start):
                weights = masked_softmax(logits, mask)
            else:
                weights = logits * mask
            found = found + (weights[..., None] * banks[hop + 1]).sum(dim=1)
            encoder_attention.append(weights)
        states = hooks("states", inputs[..., -self.width :])
        return Memory(states, batch.source_mask, found, encoder_attention=torch.stack(encoder_attention, dim=1))

    def _slots(self, sentences: Int[Tensor, " batch"]) -> Int[Tensor, "batch age"]:
        shape = len(sentences), int(sentences.max())
        chance = self.config.empty_memories * self.training
        gaps = torch.rand(shape, device=sentences.device) < chance if chance else sentences.new_zeros(shape)
        return F.pad((1 + gaps.long()).cumsum(dim=1), (1, 0))

    def _bags(self, inputs: Tensor, layout: _Layout, slots: Int[Tensor, "batch source"], count: int) -> Tensor:
        """l is linear in k, so a sentence needs two weighted sums of its words."""
        within = (slots[:, None] == torch.arange(count, device=slots.device)[:, None]) & layout.is_word[:, None]
        if not self.config.position_encoding:
            return within.to(inputs.dtype) @ inputs
        along = layout.places[:, None] / within.sum(dim=2, keepdim=True).clamp(min=1)
        depth = (torch.arange(inputs.shape[2], device=slots.device) % self.width + 1) / self.width
        even, tilted = (torch.cat([within * (1 - along), within * (1 - 2 * along)], dim=1) @ inputs).chunk(2, dim=1)
        return even - depth * tilted

    def _wanted(self, batch: Batch, layout: _Layout, slot_of_age: Tensor) -> Int[Tensor, "batch hop"] | None:
        """The slot that each hop should take: 0 after the last supporting fact, and −1 where that is not known."""
        if not (self.training and self.config.needs_supports and "supports" in batch.sources):
            return None
        ages = F.pad(batch.sources["supports"], (0, self.config.hops))[:, : self.config.hops]
        is_known = (ages <= layout.sentences[:, None]) & (ages[:, :1] > 0)
        return slot_of_age.gather(1, ages * is_known).where(is_known, -1)

    def _choose(self, logits: Float[Tensor, "batch slot"], wanted: Int[Tensor, " batch"] | None) -> Tensor:
        """Training is given the right sentence, and pays the cross-entropy of choosing it."""
        chosen = logits.argmax(dim=1)
        if wanted is not None:
            log_probs = logits.log_softmax(dim=1).gather(1, wanted.clamp(min=0)[:, None])
            is_taught = (wanted[:, None] >= 0) & log_probs.isfinite()
            add_side_loss(SideLoss("supports", -log_probs.where(is_taught, 0), 0))
            chosen = wanted.where(is_taught[:, 0], chosen)
        return F.one_hot(chosen, logits.shape[1]).to(logits.dtype)
