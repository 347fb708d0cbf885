"""Segmentation attention: the marginals of a linear-chain CRF (Kim et al. 2017, section 3.1)."""

from typing import final

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from seqlens.core.steppable import Tree
from seqlens.nn.attention.base import AttentionInputs, Weighting, WeightingConfig, masked_softmax
from seqlens.nn.linear import in_full_precision


@final
class Chain(Weighting):
    """αⱼ = p(zⱼ = 1), where p(z) ∝ exp Σⱼ ((aⱼ + r) zⱼ + b[zⱼ, zⱼ₊₁]) over all selections z ∈ {0, 1}ⁿ of keys."""

    stateless = True

    def __init__(self, heads: int, normalize: bool, offset: float) -> None:
        super().__init__()
        self.pairs = nn.Parameter(torch.zeros(heads, 2, 2))
        self.normalize, self.offset = normalize, offset

    def forward(
        self, logits: Float[Tensor, "batch head query key"], lookup: AttentionInputs, state: Tree
    ) -> tuple[Float[Tensor, "batch head query key"], Tree]:
        log_odds = self._log_odds(in_full_precision(logits) + self.offset, lookup.mask)
        if self.normalize:
            return masked_softmax(F.logsigmoid(log_odds), lookup.mask), None
        return log_odds.sigmoid() * lookup.mask, None

    def _log_odds(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Forward-backward, both directions in one loop. With two states a message is one number, its log-odds."""
        pairs = torch.stack([self.pairs, self.pairs.mT])[:, None, :, None]  # direction, batch, head, query, from, to
        (off_off, off_on), (on_off, on_on) = (row.unbind(-1) for row in pairs.unbind(-2))
        base, to_on, to_off = off_on - off_off, on_on - off_on, on_off - off_off
        own, real = (torch.stack([each, each.flip(-1)]).movedim(-1, 0).contiguous() for each in (logits, mask))
        messages = [torch.zeros_like(own[0])]
        for logit, is_real in zip(own[:-1].unbind(), real, strict=False):
            belief = logit + messages[-1]
            messages.append((base + F.softplus(belief + to_on) - F.softplus(belief + to_off)) * is_real)
        from_left, from_right = torch.stack(messages, dim=-1)
        return logits + from_left + from_right.flip(-1)


class ChainConfig(WeightingConfig):
    """Selects stretches of keys: each weight is a marginal of a linear-chain CRF (Kim et al. 2017)."""

    kind: str = "structured"
    normalize: bool = True
    """Divide the marginals by their sum, as the paper does for translation."""
    offset: float = -4.0
    """r. Below zero few keys are selected at first; the marginals of many would all be near 1, and learn slowly."""

    def build(self, heads: int, query_width: int) -> Weighting:
        return Chain(heads, self.normalize, self.offset)
