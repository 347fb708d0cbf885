"""Models made of a model, so that the one search can follow a pattern or draw at random."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import final

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.constants import END
from seqlens.core.errors import SeqlensError
from seqlens.core.steppable import Step, Steppable, Tree

FREE, GAP = -1, -2  # in a pattern: any token, or any but the end
_FAR_BELOW = 1e4


@final
class ForcedTokens:
    """Each example's output follows its row of the batch's field `pattern`, and is free beyond it.

    The search itself must ban nothing: a pattern may hold a token that the model may not choose.
    """

    def __init__(self, model: Steppable, banned: Sequence[int]) -> None:
        self._model, self._banned = model, list(banned)

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        context, state = self._model.start(batch)
        return (context, batch.sources["pattern"]), state

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        step, pattern = self._model.step(context[0], state, tokens, position), context[1]
        wanted = pattern[:, position] if position < pattern.shape[1] else pattern.new_full((len(pattern),), FREE)
        wanted = wanted.repeat_interleave(len(tokens) // len(wanted))[:, None]
        every = torch.arange(step.log_probs.shape[1], device=tokens.device)
        may_choose = ~torch.isin(every, every.new_tensor(self._banned)) & ((every != END) | (wanted == FREE))
        allowed = torch.where(wanted < 0, may_choose, every == wanted)
        # A search's short list of candidates may lack the token that is wanted.
        log_probs = step.log_probs.where(wanted < 0, step.log_probs.clamp(min=-_FAR_BELOW))
        return step._replace(log_probs=log_probs.masked_fill(~allowed, -torch.inf))


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature <= 100:
            raise SeqlensError(f"--temperature must be between 0 and 100, not {self.temperature}.")
        if self.top_k is not None and self.top_k < 1:
            raise SeqlensError(f"--top-k must be at least 1, not {self.top_k}.")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise SeqlensError(f"--top-p must be above 0 and at most 1, not {self.top_p}.")

    def probs(self, log_probs: Float[Tensor, "rows vocabulary"]) -> Float[Tensor, "rows vocabulary"]:
        """p^(1/T), among the k likeliest, and then the fewest that make up top-p (Holtzman et al. 2020)."""
        logits = (log_probs - log_probs.amax(dim=1, keepdim=True)) / max(self.temperature, 1e-30)
        if self.top_k is None and self.top_p is None:
            return logits.softmax(dim=1)
        best, tokens = logits.topk(min(self.top_k or logits.shape[1], logits.shape[1]), dim=1)
        probs = best.softmax(dim=1)
        if self.top_p is not None and self.top_p < 1:
            probs = probs * (probs.cumsum(dim=1) - probs < self.top_p)
        return torch.zeros_like(logits).scatter_(1, tokens, probs / probs.sum(dim=1, keepdim=True))


@final
class Sampler:
    """Leaves a beam of one only the token that was drawn, and the end, far below it, for when the limit is reached."""

    def __init__(self, model: Steppable, sampling: Sampling, seed: int) -> None:
        self._model, self._sampling, self._chance = model, sampling, torch.Generator().manual_seed(seed)

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        return self._model.start(batch)

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        step = self._model.step(context, state, tokens, position)
        # A row that has ended stays in the batch for a while, and may have no token left.
        probs = self._sampling.probs(step.log_probs.clamp(min=-1e30)).cpu().cumsum(dim=1)
        points = (1 - torch.rand(len(probs), 1, generator=self._chance)) * probs[:, -1:]
        drawn = torch.searchsorted(probs, points).to(tokens.device)
        own = step.log_probs.gather(1, drawn)
        log_probs = torch.full_like(step.log_probs, -torch.inf)
        log_probs[:, END] = own[:, 0] - _FAR_BELOW
        return step._replace(log_probs=log_probs.scatter_(1, drawn, own))
