"""The base classes of the two halves of attention: scores and weightings.

Both are called with all the queries of a sequence in training, and with one query at a time in a search. The results
must be the same either way. A part that needs to remember earlier queries returns a state, which it gets back at the
next call: batch-first tensors, in tuples or lists, whose rows a beam search reorders. Nothing is kept on the module.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from seqlens.core.hooks import SITES, Site
from seqlens.core.registry import Part
from seqlens.core.steppable import Tree
from seqlens.nn.linear import Linear


class AttentionInputs(NamedTuple):
    """What a score or a weighting is given.

    Attributes:
        queries: One or more consecutive queries, as `Score.prepare_queries` made them.
        keys: All the keys, as `Score.prepare_keys` made them. In a decoder's self-attention they grow in number.
        mask: True where a query may see a key. Each query sees the keys from the first up to some point.
        step: The position of the first query.
    """

    queries: Float[Tensor, "batch head query width"]
    keys: Float[Tensor, "batch head key width"]
    mask: Bool[Tensor, "#batch 1 #query key"]
    step: int


class AttentionPartConfig(Part, ABC):
    """What the settings of scores and of weightings have in common.

    Attributes:
        sites: Where the part can work: in cross-attention, or in the encoder's or the decoder's self-attention.
        why_not_elsewhere: The reason that an error gives if the part is chosen for another site.
    """

    sites: ClassVar[tuple[Site, ...]] = SITES
    why_not_elsewhere: ClassVar[str] = ""


class Score(nn.Module, ABC):
    """The base class of scores, which say how well each query matches each key.

    To add one, define `forward`, and register a `ScoreConfig` that builds it in `SCORES`. The three class attributes
    are promises that open fast paths; leaving them False is always right.

    Attributes:
        bilinear: The logits are the dot products of the prepared queries and keys, so fused attention can be used.
        stateless: The score uses neither the step nor a state, so the hypotheses of a beam can share their keys.
        pointwise: The score is stateless, and a prepared key's logit depends on no other key, so a weighting may ask
            for the logits of only some keys.
        normalized: `Attention` sets this if the weighting has a gain of its own. A score that ends in a learned vector
            should then use only that vector's direction.
    """

    bilinear: ClassVar[bool] = False
    stateless: ClassVar[bool] = False
    pointwise: ClassVar[bool] = False
    normalized = False

    def prepare_queries(self, queries: Tensor) -> Tensor:
        """Transform the queries, [batch, head, query, width]. The result may have another width."""
        return queries

    def prepare_keys(self, keys: Tensor, mask: Bool[Tensor, "#batch 1 #query seen"]) -> Tensor:
        """Do the work on the keys that is needed once for a source, not at every step.

        Args:
            keys: [batch, head, key, width]. In a decoder's self-attention, these are only the new keys.
            mask: True where a query may see a key. In a decoder's self-attention, it also covers the earlier keys.

        Returns:
            The prepared keys, [batch, head, key, any width].
        """
        return keys

    @abstractmethod
    def forward(self, inputs: AttentionInputs, state: Tree) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        """Score every query against every key.

        Args:
            inputs: The prepared queries and keys, the mask and the step.
            state: What the call before returned, or None at the first step.

        Returns:
            The logits, which need not be masked, and the next state, or None.
        """


class ScoreConfig(AttentionPartConfig):
    """The base class for the settings of a score, `model.attention.score`.

    Attributes:
        needs_equal_widths: Whether queries and keys must have the same width, as for a dot product.
    """

    needs_equal_widths: ClassVar[bool] = False

    @abstractmethod
    def build(self, heads: int, query_width: int, key_width: int) -> Score:
        """Make the score for this many heads. The widths are those of one head's queries and keys."""


class Weighting(nn.Module, ABC):
    """The base class of weightings, which turn a score's logits into the weights of the values.

    To add one, define `forward`, and register a `WeightingConfig` that builds it in `WEIGHTINGS`.

    Attributes:
        softmax: The weights are exactly the softmax of the masked logits, so fused attention can be used.
        stateless: In a search, the weighting uses neither the step nor a state, and treats each query on its own, so
            the hypotheses of a beam can share their keys.
        has_gain: The weighting scales the logits by a learned factor. See `Score.normalized`.
    """

    softmax: ClassVar[bool] = False
    stateless: ClassVar[bool] = False
    has_gain: ClassVar[bool] = False

    @abstractmethod
    def forward(
        self, logits: Float[Tensor, "batch head query key"], inputs: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        """Turn logits into weights.

        Args:
            logits: The score's output, not yet masked.
            inputs: The prepared queries and keys, the mask and the step.
            state: What the call before returned, or None at the first step.

        Returns:
            The weights and the next state, or None. Weights must be zero outside the mask, but need not sum to one.
        """

    @property
    def can_seek(self) -> bool:
        """Whether, in the module's present mode, a step can be taken with `seek`."""
        return False

    def seek(
        self, logits_at: Callable[[Tensor], Tensor], lengths: Int[Tensor, "rows head"], state: Tree
    ) -> tuple[Int[Tensor, "rows head"], Tree]:
        """Choose the one key that gets all the weight at this step, while scoring as few keys as possible.

        This is an optional fast path for decoding, and must agree with `forward`.

        Args:
            logits_at: Takes the positions of some keys, [rows, head, few], and returns their logits in that shape.
            lengths: The number of keys that each query may see.
            state: What the step before returned, or None at the first step.

        Returns:
            The position of the chosen key, or any position past the last key to choose none, and the next state.
        """
        raise NotImplementedError


class WeightingConfig(AttentionPartConfig):
    """The base class for the settings of a weighting, `model.attention.weighting`."""

    @abstractmethod
    def build(self, heads: int, query_width: int) -> Weighting:
        """Make the weighting for this many heads. The width is that of one head's prepared queries."""


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Return the softmax over the last dimension, with zeros where the mask is False."""
    return torch.where(mask, logits, -torch.inf).softmax(dim=-1)


class PerHeadLinear(nn.ModuleList):
    """A separate linear map for each head."""

    def __init__(self, heads: int, input_width: int, output_width: int, bias: bool = False) -> None:
        super().__init__(Linear(input_width, output_width, bias=bias) for _ in range(heads))

    def forward(self, heads: Float[Tensor, "batch head time inputs"]) -> Float[Tensor, "batch head time outputs"]:
        if len(self) == 1:
            return self[0](heads)
        return torch.stack([layer(head) for layer, head in zip(self, heads.unbind(1), strict=True)], dim=1)
