"""Wrappers that constrain or sample a model's next token, so that the one beam search can do both."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import final

import torch
from jaxtyping import Float, Int
from torch import Tensor

from seqlens.core.arguments import check_between, check_count
from seqlens.core.batch import Batch
from seqlens.core.constants import END
from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option
from seqlens.core.steppable import Step, Steppable, Tree
from seqlens.search.decoding import LAST_RESORT

# A pattern holds token ids, and these two.
FREE = -1  # any token
GAP_ID = -2  # any token but the end

_MAX_TEMPERATURE = 100
_MIN_TEMPERATURE = 1e-30  # stands for 0, which cannot be divided by
_MIN_LOG_PROB = -1e30  # stands for −∞, since a row of only that would give no distribution


@final
class ForcedTokens:
    """Makes each example's output follow its row of the batch's field `pattern`. Beyond that, the output is free.

    The search itself must ban nothing, since a pattern may hold a token that the model may not choose.

    Args:
        model: The model to constrain.
        banned: The tokens that are written only where a pattern asks for them.
    """

    def __init__(self, model: Steppable, banned: Sequence[int]) -> None:
        self._model = model
        self._banned = list(banned)

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        context, state = self._model.start(batch)
        return (context, batch.sources["pattern"]), state

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        model_context, patterns = context
        step = self._model.step(model_context, state, tokens, position)

        examples, pattern_length = patterns.shape
        wanted = patterns[:, position] if position < pattern_length else patterns.new_full((examples,), FREE)
        wanted = wanted.repeat_interleave(len(tokens) // examples)[:, None]
        is_forced = wanted >= 0

        token_ids = torch.arange(step.log_probs.shape[1], device=tokens.device)
        is_banned = torch.isin(token_ids, token_ids.new_tensor(self._banned))
        may_choose = ~is_banned & ((token_ids != END) | (wanted == FREE))
        allowed = torch.where(is_forced, token_ids == wanted, may_choose)

        # A search's short list of candidates may lack the token that is wanted.
        log_probs = torch.where(is_forced, step.log_probs.clamp(min=-LAST_RESORT), step.log_probs)
        return step._replace(log_probs=log_probs.masked_fill(~allowed, -torch.inf))


@dataclass(frozen=True)
class Sampling:
    """How the next token is drawn. The numbers may be Python's or NumPy's.

    Attributes:
        temperature: Probabilities are raised to the power 1 / temperature. At 0 the likeliest token is taken.
        top_k: Only this many of the likeliest tokens may be drawn.
        top_p: Only the fewest likeliest tokens that have this much probability may be drawn (Holtzman et al. 2020).
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        check_between("temperature", self.temperature, 0, _MAX_TEMPERATURE)
        if self.top_k is not None:
            check_count("top_k", self.top_k)
        if self.top_p is not None and not (isinstance(self.top_p, Real) and 0 < float(self.top_p) <= 1):
            raise SeqlensError(f"{option('top_p')} must be above 0 and at most 1, not {self.top_p!r}.")

    def probs(self, log_probs: Float[Tensor, "rows vocabulary"]) -> Float[Tensor, "rows vocabulary"]:
        """Return the distribution to draw from, after the temperature, then top-k, and then top-p."""
        temperature = max(float(self.temperature), _MIN_TEMPERATURE)
        logits = (log_probs - log_probs.amax(dim=1, keepdim=True)) / temperature
        if self.top_k is None and self.top_p is None:
            return logits.softmax(dim=1)

        kept = logits.shape[1]
        if self.top_k is not None:
            kept = min(int(self.top_k), kept)
        top_logits, top_tokens = logits.topk(kept, dim=1)
        probs = top_logits.softmax(dim=1)
        if self.top_p is not None and self.top_p < 1:
            likelier_mass = probs.cumsum(dim=1) - probs
            probs = probs * (likelier_mass < float(self.top_p))
        probs = probs / probs.sum(dim=1, keepdim=True)
        return torch.zeros_like(logits).scatter_(1, top_tokens, probs)


@final
class Sampler:
    """Draws each next token at random, for a search with a beam of one.

    It leaves the search only the token that was drawn, and as a last resort the end token, for when the length limit
    is reached. It has a random generator of its own, so each search needs a new `Sampler`.
    """

    def __init__(self, model: Steppable, sampling: Sampling, seed: int) -> None:
        self._model = model
        self._sampling = sampling
        self._generator = torch.Generator().manual_seed(seed)

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        return self._model.start(batch)

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        step = self._model.step(context, state, tokens, position)
        # A row that has ended stays in the batch for a while, and may have no token left.
        probs = self._sampling.probs(step.log_probs.clamp(min=_MIN_LOG_PROB))
        cumulative = probs.cpu().cumsum(dim=1)
        uniform = 1 - torch.rand(len(probs), 1, generator=self._generator)  # never 0, which any first token would match
        drawn = torch.searchsorted(cumulative, uniform * cumulative[:, -1:]).to(tokens.device)

        drawn_log_probs = step.log_probs.gather(1, drawn)
        log_probs = torch.full_like(step.log_probs, -torch.inf)
        log_probs[:, END] = drawn_log_probs[:, 0] - LAST_RESORT
        log_probs.scatter_(1, drawn, drawn_log_probs)
        return step._replace(log_probs=log_probs)
