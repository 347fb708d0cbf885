"""Stochastic hard attention (Xu et al. 2015, section 4.1)."""

from typing import final

import torch
from jaxtyping import Float
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, Weighting, WeightingConfig
from seqlens.nn.auxiliary_losses import AuxiliaryLoss, add_auxiliary_loss
from seqlens.nn.linear import in_full_precision


class HardConfig(WeightingConfig):
    """One key gets all the weight: drawn from the softmax in training, the likeliest afterwards (Xu et al. 2015)."""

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
    """Attends to one key s ~ softmax(a), and learns to choose it by REINFORCE.

    Training follows ∇ log p(y | s) + λᵣ (log p(y | s) − b) ∇ log p(s) + λₑ ∇ H[s]. `reinforce_advantages` gives the
    factor log p(y | s) − b. Its baseline comes from the batch; the paper's is a running mean.

    In training the state is [batch, 1], and says which examples draw a key. The others use the softmax itself.
    """

    stateless = True  # in a search

    def __init__(self, config: HardConfig) -> None:
        super().__init__()
        self.config = config

    def forward(
        self, logits: Float[Tensor, "batch head query key"], inputs: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        logits = torch.where(inputs.mask, in_full_precision(logits), -torch.inf)
        if not self.training:
            return _one_hot(logits.argmax(dim=-1, keepdim=True), logits), None

        draws = state
        if draws is None:
            draws = torch.rand(len(logits), 1, device=logits.device) >= self.config.soft_share
        log_probs = logits.log_softmax(dim=-1)
        probs = log_probs.exp()
        log_probs = torch.where(inputs.mask, log_probs, 0)
        chosen = _sample(probs)

        # Both are summed over the heads, which leaves [batch, query].
        chosen_log_probs = log_probs.gather(-1, chosen).sum((1, 3))
        negative_entropy = (probs * log_probs).sum((1, 3))
        reinforce_terms = self.config.reinforce * draws * chosen_log_probs
        entropy_terms = self.config.entropy * draws * negative_entropy
        add_auxiliary_loss(AuxiliaryLoss("reinforce", reinforce_terms, inputs.step, reinforced=True))
        add_auxiliary_loss(AuxiliaryLoss("entropy", entropy_terms, inputs.step))

        weights = torch.where(draws[..., None, None], _one_hot(chosen, probs), probs)
        return weights, draws


def _sample(probs: Tensor) -> Tensor:
    """Draw an index along the last dimension: the largest of p / Exp(1) is a draw from p."""
    noise = torch.empty_like(probs).exponential_().clamp_(min=torch.finfo(probs.dtype).tiny)
    return (probs.detach() / noise).argmax(dim=-1, keepdim=True)


def _one_hot(indices: Tensor, like: Tensor) -> Tensor:
    return torch.zeros_like(like).scatter_(-1, indices, 1)
