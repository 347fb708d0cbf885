"""An ensemble, which lets the search treat several models as one."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Int
from torch import Tensor

from seqlens.core.batch import Batch
from seqlens.core.steppable import Step, Steppable, Tree


class Ensemble:
    """Averages the probabilities, and the attention, of models that share their vocabularies."""

    def __init__(self, members: Sequence[Steppable]) -> None:
        self.members = members

    def start(self, batch: Batch) -> tuple[Tree, Tree]:
        contexts, states = zip(*(member.start(batch) for member in self.members), strict=True)
        return contexts, states

    def step(self, context: Tree, state: Tree, tokens: Int[Tensor, " hypotheses"], position: int) -> Step:
        steps = [
            member.step(member_context, member_state, tokens, position)
            for member, member_context, member_state in zip(self.members, context, state, strict=True)
        ]
        log_probs = torch.stack([step.log_probs for step in steps]).logsumexp(dim=0) - math.log(len(steps))

        attentions = [step.attention for step in steps if step.attention is not None]
        attention = None
        if attentions:
            attention = torch.stack(attentions).mean(dim=0)
        return Step(log_probs, attention, [step.state for step in steps])
