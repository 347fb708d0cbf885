"""Memory networks, which answer a question about a story (Sukhbaatar et al. 2015; Weston et al. 2015)."""

from typing import ClassVar, Literal, NamedTuple, final

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from seqlens.core.batch import Batch, Memory
from seqlens.core.constants import END, PAD
from seqlens.core.hooks import Hooks
from seqlens.models.base import Encoder, EncoderConfig, StackSpec, first_source_lengths
from seqlens.nn.attention.base import masked_softmax
from seqlens.nn.auxiliary_losses import AuxiliaryLoss, add_auxiliary_loss, ramp
from seqlens.nn.linear import in_full_precision

_SCALE = 0.1  # of the embeddings' entries at the start, as in the paper
_UNKNOWN_SLOT = -1


class MemoryEncoderConfig(EncoderConfig):
    """The second source is a question, which attends to the first's sentences. For `tokens.source=story`."""

    kind: str = "memories"
    reads_two_sources: ClassVar[bool] = True
    hops: PositiveInt = 3
    """How many times the question attends to the sentences."""
    lookup: Literal["soft", "supervised"] = "soft"
    """`supervised` takes one sentence a hop, and learns which from the data's supporting facts (Weston et al. 2015)."""
    position_encoding: bool = True
    """Weigh a sentence's words by their positions. Without it a sentence is a bag of words."""
    ages: int = Field(60, ge=0)
    """Temporal encoding: each of this many latest memories has a vector for its age. Older ones share the last."""
    empty_memories: float = Field(0.1, ge=0, le=1)
    """In training, the probability of an empty memory after each sentence, so that exact ages are not relied on."""
    linear_start: float = Field(0.15, ge=0, lt=1)
    """With `soft`: the share of the training during which the softmax is left out."""

    @property
    def needs_supports(self) -> bool:
        return self.lookup == "supervised"

    def input_width(self, width: int) -> int:
        return (self.hops + 1) * width

    def describe(self) -> str:
        noun = "hop" if self.hops == 1 else "hops"
        return f"memory network of {self.hops} {self.lookup} {noun}"

    def build(self, spec: StackSpec) -> Encoder:
        return MemoryEncoder(self, spec)


class _StoryLayout(NamedTuple):
    """Where each token stands in its story. The question has the age 0, the last sentence 1, and so on backwards."""

    ages: Int[Tensor, "batch source"]  # of each token's sentence
    is_word: Bool[Tensor, "batch source"]
    word_positions: Int[Tensor, "batch source"]  # within the sentence, from 1
    sentence_counts: Int[Tensor, " batch"]


def _story_layout(tokens: Int[Tensor, "batch source"]) -> _StoryLayout:
    """Find the sentences. An end token closes each, but for the last, which the start of the question closes."""
    positions = torch.arange(tokens.shape[1], device=tokens.device)
    story_lengths = first_source_lengths(tokens)[:, None]
    closes_sentence = ((tokens == END) & (positions < story_lengths)) | (positions == story_lengths)
    is_word = ~closes_sentence & (tokens != END) & (tokens != PAD)
    words_so_far = is_word.cumsum(dim=1)
    words_in_earlier_sentences = (words_so_far * closes_sentence).cummax(dim=1).values
    return _StoryLayout(
        ages=closes_sentence.flip(1).cumsum(dim=1).flip(1),
        is_word=is_word,
        word_positions=words_so_far - words_in_earlier_sentences,
        sentence_counts=closes_sentence.sum(dim=1),
    )


@final
class MemoryEncoder(Encoder):
    """Puts each sentence of a story in a memory slot, and lets the question attend to the slots several times.

    At each hop p = softmaxᵢ(u · mᵢ) and u ← u + Σ pᵢ cᵢ, from u = the question. The summary is the last u.

    A sentence is Σⱼ lⱼ ⊙ A xⱼ + T(age), with lₖⱼ = (1 − j/J) − (k/d)(1 − 2j/J). Adjacent hops are tied: one's c is the
    next one's m, so a token has hops + 1 embeddings, side by side. Slot 0 holds no sentence, and lets a hop take none.
    """

    def __init__(self, config: MemoryEncoderConfig, spec: StackSpec) -> None:
        super().__init__()
        self.config = config
        self.width = spec.width // (config.hops + 1)
        self.times = nn.Embedding(config.ages + 1, spec.width)  # T
        nn.init.normal_(self.times.weight, std=spec.width**-0.5)

    def forward(self, inputs: Float[Tensor, "batch source width"], batch: Batch, hooks: Hooks) -> Memory:
        layout = _story_layout(batch.sources["source"])
        slot_of_age = self._assign_slots(layout.sentence_counts)
        slots = torch.arange(int(slot_of_age.max()) + 1, device=inputs.device)
        mask = slots <= slot_of_age.gather(1, layout.sentence_counts[:, None])

        # Sentence 0 is the question, which becomes the first query and is left out of the memories.
        slot_of_token = slot_of_age.gather(1, layout.ages)
        sentences = self._sum_words(in_full_precision(inputs), layout, slot_of_token, slots)
        times = self.times(slots.clamp(max=self.config.ages)) * inputs.shape[2] ** 0.5
        memories = _SCALE * (sentences * (slots > 0)[:, None] + times)
        memories_by_hop = memories.split(self.width, dim=2)
        query = _SCALE * sentences[:, 0, : self.width]

        supporting_slots = self._supporting_slots(batch, layout, slot_of_age)
        past_linear_start = ramp(self.config.linear_start, self.config.linear_start) > 0
        all_weights = []
        for hop in range(self.config.hops):
            logits = (memories_by_hop[hop] * query[:, None]).sum(dim=2)
            if self.config.lookup == "supervised":
                weights = _choose_slot(logits.masked_fill(~mask, -torch.inf), supporting_slots, hop)
                mask = mask & ((weights == 0) | (slots == 0))  # no sentence is taken twice
            elif past_linear_start:
                weights = masked_softmax(logits, mask)
            else:
                weights = logits * mask
            query = query + (weights[..., None] * memories_by_hop[hop + 1]).sum(dim=1)
            all_weights.append(weights)

        states = hooks("states", inputs[..., -self.width :])
        return Memory(states, batch.source_mask, summary=query, encoder_attention=torch.stack(all_weights, dim=1))

    def _assign_slots(self, sentence_counts: Int[Tensor, " batch"]) -> Int[Tensor, "batch age"]:
        """Return the slot of each age. That is the age itself, unless training puts empty memories in between."""
        shape = (len(sentence_counts), int(sentence_counts.max()))
        strides = sentence_counts.new_ones(shape, dtype=torch.long)
        if self.training and self.config.empty_memories:
            strides += torch.rand(shape, device=strides.device) < self.config.empty_memories
        return F.pad(strides.cumsum(dim=1), (1, 0))

    def _sum_words(
        self,
        inputs: Float[Tensor, "batch source width"],
        layout: _StoryLayout,
        slot_of_token: Int[Tensor, "batch source"],
        slots: Int[Tensor, " slot"],
    ) -> Float[Tensor, "batch slot width"]:
        """Sum the words of each slot's sentence, weighted by the position encoding l if that is on."""
        in_slot = (slot_of_token[:, None] == slots[:, None]) & layout.is_word[:, None]  # [batch, slot, source]
        if not self.config.position_encoding:
            return in_slot.to(inputs.dtype) @ inputs

        # l is linear in k, so a sentence needs just two weighted sums of its words.
        sentence_lengths = in_slot.sum(dim=2, keepdim=True).clamp(min=1)
        word_share = layout.word_positions[:, None] / sentence_lengths  # j/J
        coordinates = torch.arange(inputs.shape[2], device=inputs.device) % self.width + 1
        coordinate_share = coordinates / self.width  # k/d
        word_weights = torch.cat([in_slot * (1 - word_share), in_slot * (1 - 2 * word_share)], dim=1)
        constant, slope = (word_weights @ inputs).chunk(2, dim=1)
        return constant - coordinate_share * slope

    def _supporting_slots(
        self, batch: Batch, layout: _StoryLayout, slot_of_age: Tensor
    ) -> Int[Tensor, "batch hop"] | None:
        """Return the slot that each hop should take, if training is supervised.

        That is 0 after the last supporting fact, and `_UNKNOWN_SLOT` where the example does not say.
        """
        if not (self.training and self.config.needs_supports and "supports" in batch.sources):
            return None
        hops = self.config.hops
        ages = F.pad(batch.sources["supports"], (0, hops))[:, :hops]
        has_supports = ages[:, :1] > 0
        is_known = has_supports & (ages <= layout.sentence_counts[:, None])
        return slot_of_age.gather(1, ages * is_known).where(is_known, _UNKNOWN_SLOT)


def _choose_slot(
    logits: Float[Tensor, "batch slot"], supporting_slots: Int[Tensor, "batch hop"] | None, hop: int
) -> Float[Tensor, "batch slot"]:
    """Return one-hot weights for the best slot. Training takes the right one instead, and pays its cross-entropy."""
    chosen = logits.argmax(dim=1)
    if supporting_slots is not None:
        right_slots = supporting_slots[:, hop, None]
        log_probs = logits.log_softmax(dim=1).gather(1, right_slots.clamp(min=0))
        is_taught = (right_slots != _UNKNOWN_SLOT) & log_probs.isfinite()
        add_auxiliary_loss(AuxiliaryLoss("supports", -log_probs.where(is_taught, 0), step=0))
        chosen = torch.where(is_taught[:, 0], right_slots[:, 0], chosen)
    return F.one_hot(chosen, logits.shape[1]).to(logits.dtype)
