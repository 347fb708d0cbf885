"""Several models searched as one."""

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
        steps = [member.step(context[n], state[n], tokens, position) for n, member in enumerate(self.members)]
        log_probs = torch.stack([step.log_probs for step in steps]).logsumexp(dim=0) - math.log(len(steps))
        maps = [step.attention for step in steps if step.attention is not None]
        return Step(log_probs, torch.stack(maps).mean(dim=0) if maps else None, [step.state for step in steps])
