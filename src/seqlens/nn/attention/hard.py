"""Stochastic hard attention (Xu et al. 2015, section 4.1)."""

from typing import final

import torch
from jaxtyping import Float
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, Weighting, WeightingConfig
from seqlens.nn.auxiliary_losses import SideLoss, add_side_loss
from seqlens.nn.linear import in_full_precision


class HardConfig(WeightingConfig):
    """One key, drawn from the softmax in training and the likeliest afterwards (Xu et al. 2015)."""

    kind: str = "hard"
    reinforce: NonNegativeFloat = 0.1
    """λᵣ: weight of the REINFORCE term. At 1 the gradient has no bias, but is so noisy that learning is slow."""
    entropy: NonNegativeFloat = 0.01
    """Weight of the reward for uncertain choices, which keeps the model exploring."""
    soft_share: float = Field(0.5, ge=0, le=1)
    """Share of the training examples that use the softmax itself, which lowers the gradient's variance."""

    def build(self, heads: int, query_width: int) -> Weighting:
        return Hard(self)


@final
class Hard(Weighting):
    """s ~ softmax(a), trained along ∇ log p(y | s) + λᵣ (log p(y | s) − b) ∇ log p(s) + λₑ ∇ H[s].

    `advantages_of` gives the factor log p(y | s) − b. Its baseline comes from the batch; the paper's is a running mean.
    """

    stateless = True  # in a search. In training, its state says which examples draw

    def __init__(self, config: HardConfig) -> None:
        super().__init__()
        self.config = config

    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        logits = torch.where(lookup.mask, in_full_precision(logits), -torch.inf)
        if not self.training:
            return _one_hot(logits.argmax(dim=-1, keepdim=True), logits), None
        draws = torch.rand(len(logits), 1, device=logits.device) >= self.config.soft_share if state is None else state
        log_probs = logits.log_softmax(dim=-1)
        probs, log_probs = log_probs.exp(), torch.where(lookup.mask, log_probs, 0)
        # The largest of p / Exp(1) is a draw from p.
        noise = torch.empty_like(probs).exponential_().clamp_(min=torch.finfo(probs.dtype).tiny)
        chosen = (probs.detach() / noise).argmax(dim=-1, keepdim=True)
        of_chosen, negative_entropy = log_probs.gather(-1, chosen).sum((1, 3)), (probs * log_probs).sum((1, 3))
        add_side_loss(SideLoss("reinforce", self.config.reinforce * draws * of_chosen, lookup.step, reinforced=True))
        add_side_loss(SideLoss("entropy", self.config.entropy * draws * negative_entropy, lookup.step))
        return torch.where(draws[..., None, None], _one_hot(chosen, probs), probs), draws


def _one_hot(positions: Tensor, like: Tensor) -> Tensor:
    return torch.zeros_like(like).scatter_(-1, positions, 1)
